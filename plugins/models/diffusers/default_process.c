/* The forward process that a diffusers scheduler describes. */
#include "models/diffusers/config.h"

#include <math.h>
#include <undiffuse/plugin.h>

typedef struct scheduler {
    const char *path;
    bool is_continuous;
} scheduler;

static const und_node *describe_chain(und_pretrained_schedule schedule, und_arena *arena)
{
    und_node *list = und_node_new(arena, UND_LIST, schedule.step_count);
    for (size_t i = 0; i < schedule.step_count; i++)
        list->items[i] = und_node_number(arena, schedule.beta[i]);
    const und_node *spec = und_node_with(arena, nullptr, "type", und_node_text(arena, "gaussian"));
    return und_node_with(arena, spec, "schedule", list);
}

/* Variance-preserving SDEs that end at the same noise level differ only by a change of time. */
static const und_node *describe_sde(und_pretrained_schedule schedule, und_arena *arena)
{
    double mean_rate = 0;
    for (size_t i = 0; i < schedule.step_count; i++)
        mean_rate -= log1p(-schedule.beta[i]);
    const double first_rate = fmin(schedule.beta[0] * (double)schedule.step_count, mean_rate);
    const und_node *spec = und_node_with(arena, nullptr, "type", und_node_text(arena, "vp"));
    spec = und_node_with(arena, spec, "beta_min", und_node_number(arena, first_rate));
    return und_node_with(arena, spec, "beta_max",
                         und_node_number(arena, 2 * mean_rate - first_rate));
}

static bool create_scheduler(void *fields, const und_setup *setup, und_process *process)
{
    const scheduler *self = fields;
    und_pretrained_schedule schedule;
    if (!und_diffusers_read_schedule(setup, self->path, &schedule))
        return false;
    if (!schedule.step_count)
        return und_refuse(setup, "path",
                          "found no scheduler_config.json in %s; correct `path`, or set `process` "
                          "to the `gaussian` chain that the network was trained on",
                          self->path);
    const und_node *spec =
        (self->is_continuous ? describe_sde : describe_chain)(schedule, setup->arena);
    return und_make(setup, UND_PROCESS, &spec, process);
}

static const und_param scheduler_params[] = {
    {.key = "path",
     .type = UND_PATH,
     .offset = offsetof(scheduler, path),
     .required = true,
     .help = "the directory, with scheduler_config.json in it or in scheduler/"},
    {.key = "continuous",
     .type = UND_FLAG,
     .offset = offsetof(scheduler, is_continuous),
     .fallback = "false",
     .help = "instead of the chain, the `vp` process that ends at the same noise level"},
    {},
};

const und_plugin undiffuse_plugin = {
    .abi_version = UND_ABI_VERSION,
    .kind = UND_PROCESS,
    .name = "diffusers",
    .summary = "the Gaussian chain of a diffusers scheduler",
    .params = scheduler_params,
    .size = sizeof(scheduler),
    .create.process = create_scheduler,
};
