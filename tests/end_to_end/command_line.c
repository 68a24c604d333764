#include "app/cli/commands.h"
#include "harness/files.h"
#include "harness/subprocess.h"

#include <string.h>

static void check_usage_error(const char *arguments, const char *expected_message)
{
    set_test_context("undiffuse %s", arguments);
    process_result run = run_program(arguments);
    CHECK(run.status == UND_BAD_INPUT && !*run.stdout_text);
    CHECK_CONTAINS(run.stderr_text, expected_message);
}

static void test_help_and_man_page_list_every_command_and_option()
{
    const char *overview = run_program("--help").stdout_text;
    const char *man_page = read_text(TEST_BUILD_ROOT "/undiffuse.1");
    for (const und_command *const *command = und_commands; *command; command++) {
        CHECK_CONTAINS(overview, (*command)->name);
        CHECK_CONTAINS(man_page, (*command)->operands);
        process_result help = run_program(FORMAT("%s --help", (*command)->name));
        CHECK(help.status == UND_OK && !*help.stderr_text);
        for (const und_option *option = (*command)->options; option && option->name; option++)
            CHECK_CONTAINS(help.stdout_text, FORMAT("--%s", option->name));
    }
    CHECK_CONTAINS(run_program("--version").stdout_text, "undiffuse ");
}

static void test_usage_errors_include_hint()
{
    check_usage_error("", "undiffuse --help");
    check_usage_error("rnu a.yaml", "did you mean \"run\"?");
    check_usage_error("a.yaml", "undiffuse run a.yaml");
    check_usage_error("run", "needs EXPERIMENT.yaml");
    check_usage_error("run a.yaml b.yaml", "unexpected argument \"b.yaml\"");
    check_usage_error("run a.yaml --treads=2", "did you mean \"--threads\"?");
    check_usage_error("run a.yaml -z", "unknown option -z");
    check_usage_error("run a.yaml --threads", "--threads needs a value");
    check_usage_error("run a.yaml --threads 0", "--threads must be a positive integer, not \"0\"");
    check_usage_error("run a.yaml --force=yes", "--force takes no value");
    check_usage_error("plugins huen", "did you mean \"heun\"?");
    check_usage_error("plugins --plugin-dir nowhere", "nowhere");
}

static void test_plugins_command_lists_keys_and_defaults()
{
    CHECK_CONTAINS(run_program("plugins").stdout_text, "swiss_roll");
    const char *keys = run_program("plugins model/perturbed").stdout_text;
    CHECK_CONTAINS(keys, "model; default exact");
    keys = run_program("plugins formula").stdout_text;
    CHECK_CONTAINS(keys, "data/formula");
    CHECK_CONTAINS(keys, "process/formula");
    keys = run_program("plugins stage/simulate").stdout_text;
    CHECK_CONTAINS(keys, "record.times");
    CHECK_CONTAINS(keys, "sweep");
}

static void test_reference_document_is_up_to_date()
{
    set_test_context("run `make -C build reference`");
    CHECK(strcmp(run_program("plugins --reference").stdout_text,
                 read_text(TEST_SOURCE_ROOT "/docs/reference.md")) == 0);
}

SUITE(command_line, TEST(test_help_and_man_page_list_every_command_and_option),
      TEST(test_usage_errors_include_hint), TEST(test_plugins_command_lists_keys_and_defaults),
      TEST(test_reference_document_is_up_to_date))
