/* The plugin interface: source written for ABI version 1, and what version 2 adds. */
#include "harness/files.h"
#include "harness/result_assertions.h"
#include "harness/subprocess.h"

#include <string.h>

static const char *read_version_1_template(const char *kind)
{
    return read_text(FORMAT(TEST_SOURCE_ROOT "/tests/formats/version-1/plugins/%s.c", kind));
}

static const char *replace_text(const char *text, const char *old_text, const char *new_text)
{
    const char *match = strstr(text, old_text);
    REQUIRE(match, "the source lacks \"%s\"", old_text);
    return FORMAT("%.*s%s%s", (int)(match - text), text, new_text, match + strlen(old_text));
}

/* Builds KIND/KIND.so from `source`, with the Makefile that plugin-new writes. */
static void build_plugin(const char *kind, const char *source)
{
    CHECK(run_program(FORMAT("plugin-new %s %s", kind, kind)).status == UND_OK);
    write_text(FORMAT("%s/%s.c", kind, kind), source);
    process_result make_run = run_tool(
        "make", FORMAT("-s -C %s LDFLAGS= CFLAGS=-Werror CFLAGS+=-Wall CFLAGS+=-Wextra", kind));
    set_test_context("%s: %s", kind, make_run.stderr_text);
    CHECK(make_run.status == 0);
}

static void test_version_1_templates_build_and_conform()
{
    const char *const kinds[] = {"data", "process", "model", "integrator", "guide"};
    for (size_t i = 0; i < sizeof kinds / sizeof *kinds; i++) {
        build_plugin(kinds[i], read_version_1_template(kinds[i]));
        process_result run = run_program(FORMAT("plugin-test %s/%s.so", kinds[i], kinds[i]));
        CHECK(run.status == UND_OK);
        CHECK_CONTAINS(run.stdout_text, "passed all");
    }
}

static void test_model_error_fails_the_stage()
{
    build_plugin("model",
                 replace_text(read_version_1_template("model"), "    for (size_t row = 0;",
                              "    if (tile->t[0] < 0.5)\n"
                              "        und_callback_fail(\"no score below t = %g\", 0.5);\n"
                              "    for (size_t row = 0;"));
    const char *const stages[] = {
        "{do: simulate, particles: 2000, steps: 8}",
        "{do: likelihood, examples: 32}",
        "{do: density, direction: reverse}",
    };
    for (size_t i = 0; i < sizeof stages / sizeof *stages; i++) {
        process_result run = try_experiment(
            FORMAT("data: {type: gaussian, dim: 1}\nprocess: vp\nmodel: template\nstages: {s: %s}",
                   stages[i]),
            "--plugin-dir model --threads 2");
        set_test_context("%s", stages[i]);
        CHECK(run.status == UND_FAILED);
        CHECK_CONTAINS(run.stderr_text, "stage \"s\": no score below t = 0.5");
    }
}

static void test_diagonal_noise_is_simulated_but_not_trained()
{
    const char *source =
        replace_text(read_version_1_template("process"), "process->family = UND_LINEAR;",
                     "process->properties = (und_process_properties){.state_space = UND_REAL_STATE,"
                     " .noise_type = UND_DIAGONAL_NOISE};\n"
                     "    process->drift = compute_drift;\n"
                     "    process->diffusion = compute_diffusion;");
    build_plugin(
        "process",
        replace_text(
            source, "static bool create",
            "static void compute_drift(const void *, const und_tile *tile, "
            "const double *, double *f, double *)\n"
            "{\n    und_fill(tile->dim * tile->width, 0, f);\n}\n"
            "static void compute_diffusion(const void *, const und_tile *tile, const double *, "
            "und_diffusion_terms terms)\n"
            "{\n    if (terms.g)\n        und_fill(tile->dim * tile->width, 2, terms.g);\n}\n"
            "static bool create"));
    run_experiment("data: {type: points, values: [[0]]}\nprocess: template\n"
                   "stages: {s: {do: simulate, direction: forward, integrator: euler, t_end: 1, "
                   "steps: 4, particles: 2000}}",
                   "--plugin-dir process");
    check_estimate("s/variance", 1, 4, 0); /* g^2 t, which Euler's method reproduces exactly */
    const char *const stage_types[] = {"bound", "train"};
    for (size_t i = 0; i < sizeof stage_types / sizeof *stage_types; i++) {
        process_result run = try_experiment(
            FORMAT("data: moons\nprocess: template\nstages: {s: {do: %s}}", stage_types[i]),
            "--plugin-dir process");
        CHECK(run.status == UND_BAD_INPUT);
        CHECK_CONTAINS(
            run.stderr_text,
            FORMAT("do = %s does not support a process with diagonal noise", stage_types[i]));
    }
}

static void test_stages_reject_undeclared_processes()
{
    const char *const continuous_stage_types[] = {"likelihood", "convergence", "error_budget",
                                                  "density"};
    for (size_t i = 0; i < sizeof continuous_stage_types / sizeof *continuous_stage_types; i++)
        check_rejected(FORMAT("data: moons\nprocess: gaussian\nstages: {s: {do: %s}}",
                              continuous_stage_types[i]),
                       "does not support a process with discrete time");
    check_rejected("data: {type: gaussian, dim: 1}\n"
                   "process: {type: formula, drift: -x1^3, diffusion: 1}\nstages: {s: {do: bound}}",
                   "do = bound does not support a process with non-Gaussian marginals");
}

SUITE(plugin_interface, TEST(test_version_1_templates_build_and_conform),
      TEST(test_model_error_fails_the_stage),
      TEST(test_diagonal_noise_is_simulated_but_not_trained),
      TEST(test_stages_reject_undeclared_processes))
