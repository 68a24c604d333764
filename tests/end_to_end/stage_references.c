/* User plugins that depend on earlier stages and files are treated like the shipped ones. */
#include "harness/files.h"
#include "harness/hdf5_reader.h"
#include "harness/result_assertions.h"
#include "harness/subprocess.h"

#include <undiffuse/error.h>

/* Builds NAME/NAME.so. `definitions` defines `create`, and `params` for one text field. */
static void compile_plugin(const char *kind, const char *enumerator, const char *name,
                           const char *definitions)
{
    CHECK(run_program(FORMAT("plugin-new %s %s", kind, name)).status == UND_OK);
    write_text(FORMAT("%s/%s.c", name, name),
               FORMAT("#include <undiffuse/plugin.h>\n%s\n"
                      "const und_plugin undiffuse_plugin = {.abi_version = UND_ABI_VERSION,\n"
                      "    .kind = %s, .name = \"%s\", .summary = \"a test\", .params = params,\n"
                      "    .size = sizeof(char *), .create.%s = create};\n",
                      definitions, enumerator, name, kind));
    process_result make_run = run_tool("make", FORMAT("-s -C %s LDFLAGS= CFLAGS=-O0", name));
    set_test_context("%s: %s", name, make_run.stderr_text);
    CHECK(make_run.status == 0);
}

/* The exact model, after reading the samples of the stage that its key `source` names. */
static void compile_dependent_model(const char *name, const char *param_type)
{
    compile_plugin(
        "model", "UND_MODEL", name,
        FORMAT("static const und_param params[] = {\n"
               "    {.key = \"source\", .type = %s, .help = \"a stage\"}, {0}};\n"
               "static bool create(void *self, const und_setup *setup, und_model *model) {\n"
               "    und_result samples;\n"
               "    const und_node *spec = und_node_text(setup->arena, \"exact\");\n"
               "    return und_read_result(setup, 0, *(char **)self, \"samples\", &samples) &&\n"
               "           und_make(setup, UND_MODEL, &spec, model);\n"
               "}",
               param_type));
}

static void test_stage_reference_inherits_data_process_and_sweep()
{
    compile_dependent_model("dependent", "UND_STAGE_REFERENCE");
    run_experiment("data: {type: gaussian, mean: [0]}\n"
                   "stages:\n"
                   "  first: {do: simulate, data: {type: gaussian, mean: [5]}, process: ve,\n"
                   "          particles: 10, sweep: {data.mean: [[3], [7]]}}\n"
                   "  second: {do: simulate, model: {type: dependent, source: first},\n"
                   "           particles: 10}",
                   "--plugin-dir dependent");
    CHECK_CONTAINS(read_attribute("second", "settings"), "type: ve");
    /* Under ve the exact mean is the data's at all times. */
    dataset mean = read_dataset("second/mean_exact");
    CHECK(mean.shape[0] == 2);
    CHECK(mean.values[0] == 3 && mean.values[mean.count - 1] == 7);
}

static void test_text_parameter_reads_a_stage_without_inheriting()
{
    compile_dependent_model("independent", "UND_TEXT");
    run_experiment("data: {type: gaussian, mean: [2]}\n"
                   "stages:\n"
                   "  first: {do: simulate, data: {type: gaussian, mean: [5]}, process: ve,\n"
                   "          particles: 10}\n"
                   "  second: {do: simulate, model: {type: independent, source: first},\n"
                   "           particles: 10}",
                   "--plugin-dir independent");
    CHECK_CONTAINS(read_attribute("second", "settings"), "type: vp");
    CHECK(read_last_value("second/mean_exact") == 2);
}

static process_result reuse_stored_data(const char *data)
{
    run_experiment(FORMAT("data: %s\nstages: {fit: {do: train, model: mlp, iterations: 1}}", data),
                   "--plugin-dir weighted");
    CHECK(rename(get_test_path("test.h5"), get_test_path("stored.h5")) == 0);
    return try_experiment("stages: {sample: {do: simulate, particles: 4, steps: 2,\n"
                          "  model: {type: trained, file: stored.h5, stage: fit}}}",
                          "--plugin-dir weighted");
}

static void test_path_parameter_in_another_result_file_is_rejected()
{
    compile_plugin("data", "UND_DATA", "weighted",
                   "static const und_param params[] = {\n"
                   "    {.key = \"weights\", .type = UND_PATH, .help = \"a file\"}, {0}};\n"
                   "static bool create(void *self, const und_setup *setup, und_data *data) {\n"
                   "    const und_node *spec = und_node_text(setup->arena, \"gaussian\");\n"
                   "    return und_make(setup, UND_DATA, &spec, data);\n"
                   "}");
    process_result with_path = reuse_stored_data("{type: weighted, weights: numbers.txt}");
    CHECK(with_path.status == UND_BAD_INPUT);
    CHECK_CONTAINS(with_path.stderr_text, "not trusted");
    CHECK(reuse_stored_data("weighted").status == UND_OK);
}

/* The process is vp, and uses the training stage's input_std as its "learned" t_max. */
static void test_process_loads_its_learned_parameters()
{
    compile_plugin(
        "process", "UND_PROCESS", "learning",
        "static const und_param params[] = {{0}};\n"
        "static bool load(und_process *process, const und_result *learned, bool is_training,\n"
        "                 const und_setup *setup) {\n"
        "    process->t_max = learned->values[0];\n"
        "    return true;\n"
        "}\n"
        "static bool create(void *self, const und_setup *setup, und_process *process) {\n"
        "    const und_node *spec = und_node_text(setup->arena, \"vp\");\n"
        "    bool ok = und_make(setup, UND_PROCESS, &spec, process);\n"
        "    process->learned_output = \"input_std\";\n"
        "    process->load_learned = load;\n"
        "    return ok;\n"
        "}");
    run_experiment("data: {type: gaussian, std: 0.5}\nprocess: learning\n"
                   "stages:\n"
                   "  fit: {do: train, model: mlp, iterations: 1}\n"
                   "  noise: {do: simulate, model: exact, direction: forward, particles: 4}",
                   "--plugin-dir learning");
    CHECK(read_last_value("noise/time") == 0.5);
}

SUITE(stage_references, TEST(test_stage_reference_inherits_data_process_and_sweep),
      TEST(test_text_parameter_reads_a_stage_without_inheriting),
      TEST(test_path_parameter_in_another_result_file_is_rejected),
      TEST(test_process_loads_its_learned_parameters))
