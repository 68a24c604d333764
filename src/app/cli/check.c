#include "app/cli/load_experiment.h"
#include "app/io/sanitize.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

static const char *format_bytes(double bytes, und_arena *arena)
{
    static const char *const units[] = {"bytes", "kB", "MB", "GB", "TB"};
    const double thousand = 1000, rounds_to_thousand = 999.5;
    size_t unit_index = 0;
    for (; bytes >= rounds_to_thousand && unit_index + 1 < sizeof units / sizeof *units;
         unit_index++)
        bytes /= thousand;
    return und_format(arena, "%.3g %s", bytes, units[unit_index]);
}

static void print_component(const und_node *settings, const char *kind, const char *description)
{
    const char *type = und_node_type(und_node_get(settings, kind));
    printf("  %-8s %s%s%s\n", kind, type ? type : "(swept)", *description ? ": " : "", description);
}

static const char *get_data_summary(const und_outputs *outputs)
{
    for (size_t i = 0; i < outputs->attribute_count; i++)
        if (strcmp(outputs->attributes[i].key, "data_summary") == 0)
            return outputs->attributes[i].text;
    return "";
}

static void print_sweep(const und_sweep *sweep, und_arena *arena)
{
    printf("  sweep    %zu points:", sweep->point_count);
    for (size_t i = 0; i < sweep->key_count; i++)
        printf("%s %s (%zu%s)", i ? " by" : "", und_text_sanitize(arena, sweep->axes[i].name),
               sweep->axes[i].length, sweep->keys[i].is_local ? "" : ", inherited");
    putchar('\n');
}

static void print_outputs(const und_outputs *outputs, und_arena *arena)
{
    const int width = 100, indent = 10;
    int column = printf("  outputs ");
    for (size_t i = 0; i < outputs->output_count; i++) {
        /* A group such as `weights` is listed once, in place of its members. */
        const char *path = outputs->outputs[i]->name;
        const size_t length = strcspn(path, "/");
        if (i > 0 && path[length] && strncmp(path, outputs->outputs[i - 1]->name, length + 1) == 0)
            continue;
        const char *name = und_text_sanitize(arena, und_format(arena, "%.*s", (int)length, path));
        if (column + snprintf(nullptr, 0, " %s", name) > width)
            column = printf("\n%*s", indent, "") - 1;
        column += printf(" %s", name);
    }
    putchar('\n');
}

static void print_stage_plan(const und_stage_spec *stage, const und_stage_estimate *estimate,
                             und_arena *arena)
{
    const und_sweep_layout *layout = &estimate->layout;
    printf("%s: %s\n", und_text_sanitize(arena, stage->name), stage->type->name);
    const und_outputs *outputs = layout->points[layout->point_count - 1];
    print_component(estimate->common_config, "data",
                    und_text_sanitize(arena, get_data_summary(outputs)));
    print_component(estimate->common_config, "process", "");
    if (layout->axis_count)
        print_sweep(&stage->sweep, arena);
    if (estimate->synopsis)
        printf("  work     %s%s\n", und_text_sanitize(arena, estimate->synopsis),
               layout->point_count > 1 ? " (at the last point)" : "");
    print_outputs(outputs, arena);
    printf("  needs    %s of memory, %s in the file\n\n",
           format_bytes(estimate->peak_memory_bytes, arena),
           format_bytes(estimate->file_bytes, arena));
}

static bool execute_check(const und_invocation *invocation)
{
    const und_loaded_experiment *loaded =
        und_apply_thread_option(invocation) ? und_invocation_load_experiment(invocation) : nullptr;
    if (!loaded || !und_output_path_check(&loaded->planner, loaded->estimates, loaded->output_path,
                                          invocation->arena, invocation->error))
        return false;

    const und_experiment *experiment = &loaded->experiment;
    if (experiment->config.title)
        printf("%s\n\n", und_text_sanitize(invocation->arena, experiment->config.title));
    double memory = 0, file_bytes = 0;
    for (size_t i = 0; i < experiment->stage_count; i++) {
        print_stage_plan(&experiment->stage_specs[i], &loaded->estimates[i], invocation->arena);
        memory = fmax(memory, loaded->estimates[i].peak_memory_bytes);
        file_bytes += loaded->estimates[i].file_bytes;
    }
    printf("%s is valid. It needs about %s of memory, and %s will be "
           "about %s.\n",
           und_text_sanitize(invocation->arena, experiment->path),
           format_bytes(memory, invocation->arena),
           und_text_sanitize(invocation->arena, loaded->output_path),
           format_bytes(file_bytes, invocation->arena));
    return true;
}

static const und_option check_options[] = {UND_EXPERIMENT_OPTIONS, {}};

const und_command und_check_command = {
    .name = "check",
    .operands = "EXPERIMENT.yaml",
    .min_operands = 1,
    .max_operands = 1,
    .summary = "validate an experiment; print its plan, its memory and its file size",
    .description = "Every stage is planned at every point of its sweep, as it is before a run. The "
                   "data is read, but nothing is simulated or written.",
    .options = check_options,
    .options_size = sizeof(und_run_options),
    .run = execute_check,
};
