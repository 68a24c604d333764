/* undiffuse plugin-test: runs a plugin's conformance checks, and prints the results. */
#include "app/cli/commands.h"
#include "app/conformance/run_checks.h"
#include "app/io/sanitize.h"
#include "app/yaml/yaml.h"

#include <stdio.h>
#include <string.h>

typedef struct test_options {
    und_string_list settings, plugin_directories;
    const char *data, *process;
} test_options;

static bool parse_yaml_option(const char *option_name, const char *text, const und_node **node,
                              const und_invocation *invocation)
{
    return !text || und_yaml_parse(text, (und_place){.file = option_name}, invocation->arena, node,
                                   invocation->error);
}

static bool build_plugin_spec(const char *name, const und_node **spec,
                              const und_invocation *invocation)
{
    const test_options *options = invocation->options;
    *spec =
        und_node_with(invocation->arena, nullptr, "type", und_node_text(invocation->arena, name));
    for (size_t i = 0; i < options->settings.count; i++) {
        char *text = und_format(invocation->arena, "%s", options->settings.items[i]);
        const char *key = strsep(&text, "=");
        const und_node *value = nullptr;
        if (!text)
            return und_fail(invocation->error, UND_BAD_INPUT, "--set needs KEY=VALUE, not \"%s\"",
                            key);
        if (!parse_yaml_option("--set", text, &value, invocation))
            return false;
        *spec = und_node_with(invocation->arena, *spec, key, value);
    }
    return true;
}

static bool print_check_results(const und_check_context *context, const und_module *module,
                                und_error *error)
{
    size_t check_count = 0, failure_count = 0;
    for (const und_check_result *result = context->results; result; result = result->next) {
        printf("%-6s  %s\n", result->passed ? "ok" : "FAILED", result->text);
        check_count++;
        failure_count += !result->passed;
    }
    if (failure_count)
        return und_fail(error, UND_FAILED, "%s failed %zu of %zu checks", module->path,
                        failure_count, check_count);
    printf("The %s \"%s\" passed all %zu checks.\n", und_kind_name(module->plugin->kind),
           module->plugin->name, check_count);
    return true;
}

static bool execute_plugin_test(const und_invocation *invocation)
{
    const test_options *options = invocation->options;
    und_module module;
    und_registry registry;
    if (!und_module_load(invocation->operands[0], &module, invocation->error) ||
        !und_registry_open(&registry, options->plugin_directories.items,
                           options->plugin_directories.count, invocation->arena, invocation->error))
        return false;

    const und_plugin *plugin = module.plugin;
    const und_module *existing = und_registry_find(&registry, plugin->kind, plugin->name);
    if (existing && existing->plugin != plugin)
        fprintf(stderr, "undiffuse: %s has the same name as %s, so a run cannot load both\n",
                und_text_sanitize(invocation->arena, module.path),
                und_text_sanitize(invocation->arena, existing->path));
    und_registry_insert(&registry, module);

    und_check_context context = {
        .setup = und_setup_create_standalone(&registry, invocation->arena, invocation->error)};
    if (!build_plugin_spec(plugin->name, &context.spec, invocation) ||
        !parse_yaml_option("--data", options->data, &context.data, invocation) ||
        !parse_yaml_option("--process", options->process, &context.process, invocation))
        return false;
    if (und_conformance_run(&context, plugin->kind))
        return print_check_results(&context, &module, invocation->error);
    if (invocation->error->status == UND_BAD_INPUT && !invocation->error->placed)
        und_fail(invocation->error, UND_BAD_INPUT,
                 "cannot test %s: %s\nSet its parameters with --set, and the test data and "
                 "process with --data and --process.",
                 module.path, invocation->error->message);
    return false;
}

static const und_option options[] = {
    {.name = "set",
     .type = UND_OPTION_LIST,
     .offset = offsetof(test_options, settings),
     .value_name = "KEY=VALUE",
     .help = "set one of the plugin's parameters"},
    {.name = "data",
     .type = UND_OPTION_TEXT,
     .offset = offsetof(test_options, data),
     .value_name = "DATA",
     .help = "test the plugin on this data, in experiment file syntax"},
    {.name = "process",
     .type = UND_OPTION_TEXT,
     .offset = offsetof(test_options, process),
     .value_name = "PROCESS",
     .help = "test the plugin with this process only"},
    UND_PLUGIN_DIR_OPTION(test_options, plugin_directories),
    {},
};

const und_command und_plugin_test_command = {
    .name = "plugin-test",
    .operands = "FILE.so",
    .min_operands = 1,
    .max_operands = 1,
    .summary = "run the conformance checks for a plugin's kind",
    .description =
        "Runs the checks that the shipped plugins pass: data's moments and density against its "
        "samples, a process's coefficients against its marginals, a model's or objective's "
        "derivatives against finite differences, an integrator's declared orders, a guide's "
        "samples against its posterior, a metric's floor and standard error, and for every kind, "
        "independence of the thread count. The exit status is 1 if a check fails.",
    .options = options,
    .options_size = sizeof(test_options),
    .run = execute_plugin_test,
};
