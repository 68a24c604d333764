/* The files in experiments/: the short ones are run, and the others are checked. */
#include "harness/files.h"
#include "harness/subprocess.h"

#include <glob.h>
#include <string.h>
#include <unistd.h>

typedef void result_check_function(const char *yaml, const process_result *run);

static void run_each_experiment(const char *directory, const char *command,
                                result_check_function *check_result)
{
    /* Uses a symlink, since the source path may contain spaces. */
    unlink(get_test_path("directory"));
    CHECK(symlink(directory, get_test_path("directory")) == 0);
    glob_t matches = {};
    CHECK(glob(FORMAT("%s/*.yaml", directory), 0, nullptr, &matches) == 0);
    for (size_t i = 0; i < matches.gl_pathc; i++) {
        const char *path = matches.gl_pathv[i];
        process_result run = run_program(FORMAT("%s directory%s", command, strrchr(path, '/')));
        set_test_context("%s\n%s%s", path, run.stderr_text, run.stdout_text);
        check_result(read_text(path), &run);
    }
    globfree(&matches);
}

/* A missed expectation gives another exit status. */
static void check_expectations_met(const char *yaml, const process_result *run)
{
    CHECK(run->status == UND_OK);
    if (strstr(yaml, "expect:"))
        CHECK_CONTAINS(run->stdout_text, " met  ");
}

/* Returns the directory of a data set that `yaml` reads and data/fetch has not downloaded, or
 * nullptr. */
static const char *find_missing_data_set(const char *yaml)
{
    static const char *const directories[] = {"data/bark", "data/cifar10", "data/mnist",
                                              "data/shakespeare", "data/ddpm-cifar10-32"};
    for (size_t i = 0; i < sizeof directories / sizeof *directories; i++) {
        bool is_read = strstr(yaml, FORMAT("../%s/", directories[i])) ||
                       strstr(yaml, FORMAT("../%s,", directories[i]));
        if (is_read && access(FORMAT("%s/%s", TEST_SOURCE_ROOT, directories[i]), F_OK) != 0)
            return directories[i];
    }
    return nullptr;
}

static void check_valid_or_missing_data_set(const char *yaml, const process_result *run)
{
    const char *missing_directory = find_missing_data_set(yaml);
    CHECK(run->status == (missing_directory ? UND_BAD_INPUT : UND_OK));
    if (missing_directory)
        CHECK_CONTAINS(run->stderr_text, missing_directory);
    else
        CHECK_CONTAINS(run->stdout_text, " is valid");
}

static void test_short_experiments_meet_expectations()
{
    run_each_experiment(TEST_SOURCE_ROOT "/experiments", "run --quiet", check_expectations_met);
}

static void test_other_experiments_are_valid_unless_data_set_is_missing()
{
    run_each_experiment(TEST_SOURCE_ROOT "/experiments/long", "check",
                        check_valid_or_missing_data_set);
    run_each_experiment(TEST_SOURCE_ROOT "/experiments/long/faithful", "check",
                        check_valid_or_missing_data_set);
    run_each_experiment(TEST_SOURCE_ROOT "/experiments/pretrained", "check",
                        check_valid_or_missing_data_set);
}

SUITE(example_experiments, TEST(test_short_experiments_meet_expectations),
      TEST(test_other_experiments_are_valid_unless_data_set_is_missing))
