/* The options and the experiment loading shared by `run` and `check`. */
#ifndef UND_CLI_LOAD_EXPERIMENT_H
#define UND_CLI_LOAD_EXPERIMENT_H

#include "app/cli/commands.h"
#include "app/runner/output_path.h"

typedef struct und_run_options {
    const char *output;
    und_string_list overrides, plugin_directories;
    size_t threads;
    const char *checkpoint_seconds;
    bool resume, force, quiet;
} und_run_options;

#define UND_EXPERIMENT_OPTIONS                                                                     \
    {.name = "output",                                                                             \
     .short_name = 'o',                                                                            \
     .type = UND_OPTION_TEXT,                                                                      \
     .offset = offsetof(und_run_options, output),                                                  \
     .value_name = "OUT.h5",                                                                       \
     .help =                                                                                       \
         "the result file; by default the experiment's name with .h5, in the current directory"},  \
        {.name = "set",                                                                            \
         .type = UND_OPTION_LIST,                                                                  \
         .offset = offsetof(und_run_options, overrides),                                           \
         .value_name = "PATH=VALUE",                                                               \
         .help =                                                                                   \
             "override one value, as in stages.sample.steps=50; an empty VALUE removes the key"},  \
        {.name = "threads",                                                                        \
         .type = UND_OPTION_COUNT,                                                                 \
         .offset = offsetof(und_run_options, threads),                                             \
         .value_name = "N",                                                                        \
         .help = "use N threads; by default OMP_NUM_THREADS, or one for each core of the job"},    \
        UND_PLUGIN_DIR_OPTION(und_run_options, plugin_directories)

typedef struct und_loaded_experiment {
    und_registry registry;
    und_experiment experiment;
    und_planner planner;
    const und_stage_estimate *estimates;
    const char *output_path;
} und_loaded_experiment;

bool und_apply_thread_option(const und_invocation *invocation);

/* Loads the plugins and the experiment, and plans it in a dry run. Returns nullptr on error. */
und_loaded_experiment *und_invocation_load_experiment(const und_invocation *invocation);

#endif
