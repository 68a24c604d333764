#include "app/stages/optimal_grid/optimal_grid.h"

#include "app/stages/optimal_grid/search.h"
#include "app/stages/pilot/step_search.h"

#include <math.h>
#include <string.h>

enum { MAX_STEP_COUNT = 10000 };

bool und_is_optimal_grid(const und_node *grid)
{
    const char *type = grid ? und_node_type(grid) : nullptr;
    return type && strcmp(type, "optimal") == 0;
}

static bool check_settings(const und_setup *setup, const und_sampler_settings *settings)
{
    if (settings->steps > MAX_STEP_COUNT)
        return und_refuse(setup, "grid",
                          "grid = optimal needs `steps` of at most %d; add a line such as "
                          "`steps: 10`",
                          MAX_STEP_COUNT);
    const char *conflict = settings->grid->count > 1 ? "other keys of `grid`"
                           : settings->substeps && settings->substeps != UND_UNSET ? "`substeps`"
                           : settings->guide                                       ? "`guide`"
                           : !und_has_real_state(setup->process) ? "categorical states"
                                                                 : nullptr;
    return !conflict ||
           und_refuse(setup, "grid",
                      "grid = optimal cannot be combined with %s; use a named grid, or the list "
                      "of times in another stage's `resolved`",
                      conflict);
}

/* The search replaces the pilot that chooses the steps, so it uses that pilot's record. */
static bool get_optimal_times(und_stage *stage, const und_sampler *sampler, und_array *times)
{
    und_pilot_record *record = stage->pilot_record;
    if (!record->choices[0] && !stage->setup.rehearsal) {
        const size_t count = sampler->grid.step_count + 1;
        double *values = und_take(stage->setup.arena, count, sizeof *values);
        if (!und_search_optimal_times(stage, sampler, values))
            return false;
        const und_step_choice choice = {
            .times = {.values = und_copy(record->arena, values, count, sizeof *values),
                      .count = count},
            .substep_count = 1};
        record->choices[0] = und_copy(record->arena, &choice, 1, sizeof choice);
    }
    stage->needs_pilot |= !record->choices[0];
    *times = record->choices[0] ? record->choices[0]->times : (und_array){};
    return true;
}

bool und_stage_plan_optimized_sampler(und_stage *stage, und_sampler *sampler,
                                      und_sampler_settings *settings, und_sampler_request request)
{
    const und_node *grid = settings->grid;
    const und_setup *setup = &stage->setup;
    if (!und_is_optimal_grid(grid))
        return und_stage_plan_sampler(stage, sampler, settings, request);
    if (!check_settings(setup, settings))
        return false;
    request.required_times = (und_array){};
    request.uniform_time_count = 0;
    settings->grid = nullptr;
    if (!und_stage_plan_sampler(stage, sampler, settings, request))
        return false;
    if (sampler->integrator.adaptive)
        return und_refuse(setup, "grid",
                          "grid = optimal needs fixed steps, but integrator '%s' is adaptive; "
                          "choose another integrator, such as heun",
                          und_node_type(settings->integrator));
    settings->grid = grid;
    /* The planned grid may have extra steps at the break points of the process. */
    sampler->grid = und_create_named_grid(sampler, UND_NO_CHOICE, settings->steps, setup->arena);
    stage->memory_bytes += und_estimate_grid_search_bytes(stage, sampler);

    und_array times;
    if (!get_optimal_times(stage, sampler, &times))
        return false;
    if (!times.count)
        return true;
    sampler->grid = und_time_grid_create_from_list(setup->process, times.values, times.count,
                                                   setup->reverse, setup->arena);
    und_node *list = und_node_new(setup->arena, UND_LIST, times.count);
    for (size_t i = 0; i < times.count; i++)
        list->items[i] = und_node_number(setup->arena, times.values[i]);
    settings->grid = list;
    return true;
}
