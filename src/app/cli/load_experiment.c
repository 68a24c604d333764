#include "app/cli/load_experiment.h"

#include <undiffuse/parallel.h>

enum { MAX_THREADS = 4096 };

bool und_apply_thread_option(const und_invocation *invocation)
{
    const und_run_options *options = invocation->options;
    if (options->threads > MAX_THREADS)
        return und_fail(invocation->error, UND_BAD_INPUT,
                        "--threads = %zu exceeds the maximum of %d", options->threads, MAX_THREADS);
    und_set_thread_count((int)options->threads);
    return true;
}

und_loaded_experiment *und_invocation_load_experiment(const und_invocation *invocation)
{
    const und_run_options *options = invocation->options;
    const char *path = invocation->operands[0];
    und_arena *arena = invocation->arena;
    und_loaded_experiment *loaded = und_alloc(arena, 1, sizeof *loaded);
    loaded->output_path =
        options->output ? options->output : und_output_path_get_default(path, arena);
    if (!und_registry_open(&loaded->registry, options->plugin_directories.items,
                           options->plugin_directories.count, arena, invocation->error) ||
        !und_experiment_read(&loaded->experiment, &loaded->registry, path, options->overrides.items,
                             options->overrides.count, arena, invocation->error))
        return nullptr;
    loaded->planner = und_planner_new(&loaded->experiment, arena);
    loaded->estimates = und_planner_estimate_experiment(&loaded->planner, arena, invocation->error);
    return loaded->estimates ? loaded : nullptr;
}
