/* Plugins as a stranger writes them: from plugin-new, built with its Makefile, and with mistakes.
 */
#include "harness/subprocess.h"

#include <stdlib.h>
#include <string.h>

/* Builds NAME/NAME.so from the kind's template, with `old` replaced unless it is nullptr. */
static void build(const char *kind, const char *name, const char *old, const char *new)
{
    test_context("%s", name);
    CHECK(run_program(TEXT("plugin-new %s %s", kind, name)).status == UND_OK);
    const char *path = TEXT("%s/%s.c", name, name), *source = read_text(path);
    const char *found = old ? strstr(source, old) : nullptr;
    CHECK(!old || found);
    if (found)
        write_text(path, TEXT("%.*s%s%s", (int)(found - source), source, new, found + strlen(old)));

    const char *flags = old ? "CFLAGS=-w" : "CFLAGS=-Werror CFLAGS+=-Wall CFLAGS+=-Wextra";
    outcome make = run_tool("make", TEXT("-s -C %s LDFLAGS= %s", name, flags));
    test_context("%s: %s", name, make.err);
    CHECK(make.status == 0);
}

static void each_template_builds_and_passes()
{
    const char *const kinds[] = {"data", "process", "model", "integrator", "guide"};
    for (size_t i = 0; i < sizeof kinds / sizeof *kinds; i++) {
        build(kinds[i], kinds[i], nullptr, nullptr);
        outcome check = run_tool("make", TEXT("-s -C %s check", kinds[i]));
        CHECK(check.status == 0);
        CHECK_CONTAINS(check.out, "passed all");
    }

    /* The logistic's variance is pi^2 / 12, and a Gaussian tilted by exp(x) moves by its variance.
     * The bias allows for 200 second-order steps, and a prior that is e^-5 from the tilted one. */
    setenv("UNDIFFUSE_PLUGIN_PATH", "data::nowhere:process:data", true);
    outcome run = try_experiment("data: data\nprocess: process\nmodel: model\n"
                                 "stages: {tilted: {do: simulate, integrator: integrator, "
                                 "guide: guide, dynamics: ode, steps: 200, particles: 4000}}",
                                 "--plugin-dir model --plugin-dir integrator --plugin-dir guide");
    unsetenv("UNDIFFUSE_PLUGIN_PATH");
    test_context("%s", run.err);
    CHECK(run.status == UND_OK);
    check_estimate("tilted/mean", read_dataset("tilted/mean").count - 2, 0.822467, 0.02);
}

static void check_caught(const char *kind, const char *name, const char *old, const char *new,
                         const char *finding)
{
    build(kind, name, old, new);
    outcome test = run_program(TEXT("plugin-test %s/%s.so", name, name));
    CHECK(test.status == UND_FAILED);
    const char *failure = strstr(test.out, "FAILED");
    CHECK_CONTAINS(failure ? TEXT("%.*s", (int)strcspn(failure, "\n"), failure) : test.out,
                   finding);
    CHECK(failure != nullptr);
}

static void wrong_mathematics_is_caught()
{
    check_caught("data", "narrow", ", 2) / 3", ", 2) / 4", "variance");
    check_caught("data", "heavy", "-(double)tile->dim * log(law->scale)", "0", "integrates to 1");
    check_caught("process", "slow", "variance_rate = 2 *", "variance_rate = 2.01 *",
                 "variance_rate");
    check_caught("model", "leaky", "-= precision", "-= 1.01 * precision", "divergence");
    check_caught("model", "one_time", "tile->sigma[lane]", "tile->sigma[0]", "time for each lane");
    check_caught("integrator", "boastful", "ode_order = 2", "ode_order = 3", "order");
}

static void hidden_state_is_caught()
{
    check_caught("data", "counting", "    und_uniforms(",
                 "    static _Atomic unsigned calls;\n    tile->noise.step = calls++;\n"
                 "    und_uniforms(",
                 "threads");
    check_caught("guide", "by_lane", "sigma[lane] * guide->tilt",
                 "sigma[lane] * (guide->tilt + 1e-3 * lane)", "place in the tile");
}

static void check_not_loaded(const char *name, const char *cause)
{
    outcome list = run_program(TEXT("plugins --plugin-dir %s", name));
    CHECK(list.status == UND_BAD_INPUT);
    CHECK_CONTAINS(list.err, TEXT("%s/%s.so", name, name));
    CHECK_CONTAINS(list.err, cause);
}

static void a_file_that_cannot_be_used_is_named_with_the_cause()
{
    build("integrator", "old", "= UND_ABI_VERSION", "= 99");
    check_not_loaded("old", "ABI version 99");
    build("integrator", "nameless", "und_plugin undiffuse_plugin", "und_plugin other");
    check_not_loaded("nameless", "lacks the symbol undiffuse_plugin");
    build("integrator", "twin", "\"twin\"", "\"euler\"");
    check_not_loaded("twin", "euler.so both define the integrator \"euler\"");
    build("integrator", "unlinked", "(void)self;", "void missing(void); missing();");
    check_not_loaded("unlinked", "undefined symbol: missing");
    write_text("old/old.so", "not a library");
    check_not_loaded("old", "cannot load");

    build("process", "hollow", "process->at = marginal_at;", "");
    CHECK_CONTAINS(run_program("plugin-test hollow/hollow.so").err,
                   "hollow/hollow.so is faulty: it does not set `at`");
}

static void plugin_new_overwrites_nothing()
{
    CHECK(run_program("plugin-new model mine").status == UND_OK);
    write_text("mine/mine.c", "my work");
    CHECK(run_program("plugin-new model mine").status == UND_BAD_INPUT);
    CHECK_CONTAINS(read_text("mine/mine.c"), "my work");
    CHECK_CONTAINS(run_program("plugin-new model exact").err, "already defines");
    CHECK_CONTAINS(run_program("plugin-new model ../up").err, "cannot name a plugin");
    CHECK_CONTAINS(run_program("plugin-new modle a").err, "did you mean \"model\"?");
}

SUITE(user_plugins, TEST(each_template_builds_and_passes), TEST(wrong_mathematics_is_caught),
      TEST(hidden_state_is_caught), TEST(a_file_that_cannot_be_used_is_named_with_the_cause),
      TEST(plugin_new_overwrites_nothing))
