#include "harness/files.h"
#include "harness/hdf5_reader.h"
#include "harness/result_assertions.h"
#include "harness/subprocess.h"

#include <glob.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define GAUSSIAN "data: {type: gaussian, mean: [2], std: 1}\n"
#define STAGES GAUSSIAN "stages:\n"
#define TINY_SIMULATION "do: simulate, particles: 8, steps: 4"

static void test_invalid_experiments_are_rejected_with_location()
{
    static const char *const cases[][2] = {
        {"", "test.yaml:1:1: an experiment must be a map"},
        {GAUSSIAN "proces: ve\nstages: {a: {" TINY_SIMULATION "}}",
         "test.yaml:2:1: unknown key \"proces\""},
        {STAGES "  - do: simulate\n", "without dashes"},
        {STAGES "  a: {do: simulat}", "test.yaml:3:11: unknown kind of stage \"simulat\"; did you"},
        {STAGES "  a: {steps: 3}", "test.yaml:3:3: stage \"a\" needs a line such as `do:"},
        {STAGES "  a/b: {" TINY_SIMULATION "}", "\"a/b\" is not a valid group name"},
        {STAGES "  provenance: {" TINY_SIMULATION "}", "rename the stage"},
        {"stages:\n  a: {" TINY_SIMULATION "}", "test.yaml:2:3: stage \"a\" has no data"},
        {STAGES "  a: {" TINY_SIMULATION ", start: {type: stage, stage: b}}\n  b: {" TINY_SIMULATION
                "}",
         "no stage named \"b\" comes before \"a\""},
        {"model: exatc\n" STAGES "  a: {" TINY_SIMULATION ", direction: forward}",
         "unknown model \"exatc\""},
        {STAGES "  a: {" TINY_SIMULATION
                ", t_end: 0\n  }\n  b:\n    do: simulate\n    t_end: 0,5\n",
         "comma"},
        /* This would take days if the first stage ran before the second was validated. */
        {STAGES "  a: {do: simulate, particles: 1e11, record: {samples: 0}}\n"
                "  b: {" TINY_SIMULATION ", sweep: {integrator: [euler, eular]}}",
         "(in stage \"b\" at integrator=eular)"},
        {STAGES "  a: {do: simulate, particles: 1e15}", "GB"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        set_test_context("%s", cases[i][0]);
        check_rejected(cases[i][0], cases[i][1]);
    }
}

static void test_encoding_and_formatting_do_not_change_results()
{
    const char *plain_yaml = STAGES "  a: {do: simulate, particles: 1000, steps: 4}\n";
    run_experiment(plain_yaml, "-o clean.h5");
    run_experiment(
        "\xef\xbb\xbftitle: Größe ≥ 1\r\ndata:\r\n  <<: &g {type: gaussian}\r\n  mean: [2]\r\n"
        "stages:\r\n  a: {do: \"simulate\", particles: 1_000, steps: 4e0}  # note\r\n",
        "");
    check_same_results("clean.h5", "test.h5");
    CHECK(strcmp(read_attribute("/", "title"), "Größe ≥ 1") == 0);

    size_t length = strlen(plain_yaml);
    char *utf16 = memcpy(und_alloc(get_test_arena(), length + 1, 2), "\xff\xfe", 2);
    for (size_t i = 0; i < length; i++)
        utf16[2 * i + 2] = plain_yaml[i];
    write_bytes("wide.yaml", utf16, 2 * length + 2);
    CHECK(run_program("run wide.yaml -o test.h5 --force").status == UND_OK);
    check_same_results("clean.h5", "test.h5");
    CHECK(strcmp(read_attribute("/", "experiment"), plain_yaml) == 0);
}

static void test_paths_are_relative_to_file_and_inputs_are_recorded()
{
    mkdir(get_test_path("données"), S_IRWXU);
    write_text("données/x.csv", "1\n2\n4\n");
    write_text("données/é.yaml", "data: {type: file, path: x.csv}\nstages:\n"
                                 "  a: {" TINY_SIMULATION ", direction: forward}\n");
    CHECK(run_program("run données/é.yaml -o test.h5").status == UND_OK);
    CHECK_CONTAINS(read_attribute("provenance", "inputs"),
                   FORMAT("%.64s  ", run_tool("sha256sum", "données/x.csv").stdout_text));

    const char *const inputs[] = {"données/x.csv", "données/é.yaml"};
    for (size_t i = 0; i < 2; i++) {
        const char *original_text = read_text(inputs[i]);
        process_result run = run_program(FORMAT("run données/é.yaml --force -o ./%s", inputs[i]));
        CHECK(run.status == UND_BAD_INPUT);
        CHECK_CONTAINS(run.stderr_text, "one of the experiment's inputs");
        CHECK(strcmp(read_text(inputs[i]), original_text) == 0);
    }
}

static void test_set_overrides_values_and_is_named_in_errors()
{
    const char *yaml = STAGES "  a: {" TINY_SIMULATION "}\n";
    run_experiment(yaml, "--set stages.a.particles=5 --set process=ve --set process.sigma=2");
    CHECK(read_dataset("a/samples").count == 5);
    CHECK_CONTAINS(read_attribute("/", "resolved"), "sigma: 2");
    CHECK_CONTAINS(try_experiment(yaml, "--set stages.a.stpes=5").stderr_text,
                   "--set stages.a.stpes: unknown key \"stpes\"");
    CHECK_CONTAINS(try_experiment(yaml, "--set steps").stderr_text, "PATH=VALUE");
}

static void test_noise_depends_on_stage_name_unless_shared()
{
    run_experiment(STAGES "  b: {" TINY_SIMULATION "}\n", "-o alone.h5");
    run_experiment(STAGES "  a: {" TINY_SIMULATION ", seed: 7}\n  b: {" TINY_SIMULATION
                          "}\n  c: {" TINY_SIMULATION ", noise: a}\n"
                          "  d: {" TINY_SIMULATION ", noise: c}\n  e: {" TINY_SIMULATION
                          ", seed: 7}\n",
                   "");
    check_same_results("alone.h5", "test.h5");
    CHECK(read_last_value("c/samples") == read_last_value("a/samples"));
    CHECK(read_last_value("d/samples") == read_last_value("a/samples"));
    CHECK(read_last_value("e/samples") != read_last_value("a/samples"));
}

static void test_check_prints_plan_and_writes_nothing()
{
    const char *yaml = STAGES "  a: {do: simulate, particles: 1e5, sweep: {steps: [1, 2]}}";
    write_text("test.yaml", yaml);
    process_result run = run_program("check test.yaml");
    CHECK(run.status == UND_OK && access(get_test_path("test.h5"), F_OK) != 0);
    CHECK_CONTAINS(run.stdout_text, "2 points: steps (2)");

    const char *size_prefix = "test.h5 will be about ",
               *size_text = strstr(run.stdout_text, size_prefix);
    struct stat file_status = {};
    run_experiment(yaml, "");
    stat(get_test_path("test.h5"), &file_status);
    /* In MB. The HDF5 metadata size is only estimated, and is 2% of this file. */
    CHECK_NEAR(size_text ? strtod(size_text + strlen(size_prefix), nullptr) : 0,
               1e-6 * file_status.st_size, 0.05);
}

static void test_fuzz_corpus_is_planned_or_rejected()
{
    glob_t matches = {};
    CHECK(glob(TEST_SOURCE_ROOT "/tests/fuzz/corpus/experiment/*", 0, nullptr, &matches) == 0);
    for (size_t i = 0; i < matches.gl_pathc; i++) {
        write_text("test.yaml", read_text(matches.gl_pathv[i]));
        process_result run = run_program("check test.yaml");
        CHECK(run.status == UND_OK || (run.status == UND_BAD_INPUT && *run.stderr_text));
    }
    globfree(&matches);
}

SUITE(experiment_files, TEST(test_invalid_experiments_are_rejected_with_location),
      TEST(test_encoding_and_formatting_do_not_change_results),
      TEST(test_paths_are_relative_to_file_and_inputs_are_recorded),
      TEST(test_set_overrides_values_and_is_named_in_errors),
      TEST(test_noise_depends_on_stage_name_unless_shared),
      TEST(test_check_prints_plan_and_writes_nothing),
      TEST(test_fuzz_corpus_is_planned_or_rejected))
