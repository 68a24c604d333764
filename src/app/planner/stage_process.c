#include "app/planner/stage_process.h"

#include "app/planner/dependencies.h"
#include "app/planner/external_results.h"
#include "lib/diffusion/learned_parameters.h"

#include <string.h>

/* A stage that refers to no training stage, such as one that evaluates the exact model, uses the
 * latest stage that trained its process. */
static bool find_latest_trainer(const und_plan_context *self, const und_node *spec,
                                const und_stage_spec **found)
{
    for (size_t index = self->stage_spec->index; index-- > 0 && !*found;) {
        const und_stage_spec *stage_spec = &self->planner->experiment->stage_specs[index];
        if (!stage_spec->type->is_training)
            continue;
        const und_plan_context *earlier =
            und_get_dependency_plan(self, stage_spec->name, self->plan.stage.setup.error);
        if (!earlier)
            return false;
        if (und_node_equal(spec, und_node_get(earlier->plan.resolved, "process")))
            *found = stage_spec;
    }
    return true;
}

/* Loads the process's trained parameters from the stage that trained it, if there is one. */
static bool load_learned_parameters(und_plan_context *self, const und_stage_config *config,
                                    const und_node *spec)
{
    const char *output = und_process_get_learned_output(&self->process);
    if (!output)
        return true;
    const und_setup *setup = &self->plan.stage.setup;
    const bool is_training = self->stage_spec->type->is_training;
    const und_stage_spec *trainer = config->trainer;
    const und_stage_reference external = config->external;
    if (!trainer && !external.component && !is_training &&
        !find_latest_trainer(self, spec, &trainer))
        return false;
    und_result learned = {};
    if (trainer) {
        const und_plan_context *earlier =
            und_get_dependency_plan(self, trainer->name, setup->error);
        if (!earlier || (und_process_get_learned_output(&earlier->process) &&
                         !und_read_result(setup, nullptr, trainer->name, output, &learned)))
            return false;
    } else if (external.component &&
               !und_external_result_read_referenced(setup, self->planner->experiment->registry,
                                                    external, output, &learned)) {
        return false;
    }
    return !learned.values ||
           und_process_load_learned(&self->process, &learned, is_training, setup);
}

/* A process's defaults depend on its data, but a network needs the values that it was trained with.
 */
static bool inherit_training_process(const und_plan_context *self, const und_stage_spec *trainer,
                                     const und_node **spec)
{
    const und_stage_spec *stage_spec = self->stage_spec;
    bool inherits = trainer && trainer == stage_spec->parent &&
                    und_stage_spec_is_inherited(stage_spec, "process");
    for (size_t key = 0; key < stage_spec->sweep.key_count; key++)
        inherits &= !stage_spec->sweep.keys[key].is_local ||
                    strncmp(stage_spec->sweep.axes[key].name, "process.", strlen("process.")) != 0;
    if (!inherits)
        return true;
    const und_plan_context *earlier =
        und_get_dependency_plan(self, trainer->name, self->plan.stage.setup.error);
    if (earlier)
        *spec = und_node_get(earlier->plan.resolved, "process");
    return earlier;
}

bool und_create_stage_process(und_plan_context *self, const und_stage_config *config,
                              const und_node **spec)
{
    return inherit_training_process(self, config->trainer, spec) &&
           und_make(&self->plan.stage.setup, UND_PROCESS, spec, &self->process) &&
           load_learned_parameters(self, config, *spec);
}
