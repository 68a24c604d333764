/* Runs whose files are deleted, damaged or shared with another run, and runs that crash. */
#include "harness/files.h"
#include "harness/result_assertions.h"
#include "harness/resume_fixture.h"
#include "harness/subprocess.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define STAGES "data: {type: gaussian, dim: 2}\nstages:\n"
#define FIRST_STAGE "  first: {do: simulate, particles: 1e4, steps: 2}\n"
#define SLOW_STAGE "  last: {do: simulate, particles: 2e4, steps: 1000}\n"
#define ENDLESS_STAGE "  last: {do: simulate, particles: 1e11, steps: 10, record: {samples: 0}}\n"

static pid_t start_endless_run()
{
    write_text("endless.yaml", STAGES FIRST_STAGE ENDLESS_STAGE);
    pid_t pid = start_program("run endless.yaml -o test.h5 --threads 1");
    wait_for_file("test.h5.*.checkpoint", pid);
    return pid;
}

static void kill_run(pid_t pid)
{
    kill(pid, SIGKILL);
    wait_for_process(pid);
}

static void test_run_publishes_own_file_after_its_files_were_replaced()
{
    run_experiment(STAGES FIRST_STAGE SLOW_STAGE, "-o expected.h5 --threads 1");
    pid_t first_pid = start_program("run test.yaml --threads 1 --checkpoint-every 0.01");
    wait_for_file("test.h5.1.checkpoint", first_pid);
    kill(first_pid, SIGSTOP);
    CHECK(run_tool("find", ". -name test.h5.* -delete").status == 0);
    pid_t second_pid = start_endless_run();
    kill(first_pid, SIGCONT);
    CHECK(wait_for_process(first_pid).status == UND_OK);
    check_same_results("expected.h5", "test.h5");
    CHECK(count_files("test.h5.*.partial") == 1 && count_files("test.h5.*.checkpoint") == 1);
    CHECK(count_files("test.h5.lock") == 1);
    kill_run(second_pid);
}

static void test_files_of_run_on_another_host_are_kept_until_its_lease_expires()
{
    write_text("test.h5.1.partial", "");
    const char *marker_path = write_text("test.h5.1.running.12.another-host", "");
    run_experiment(STAGES FIRST_STAGE, "");
    CHECK(count_files("test.h5.*") == 2);
    utimensat(AT_FDCWD, marker_path, (struct timespec[2]){}, 0);
    run_experiment(STAGES FIRST_STAGE, "--force");
    CHECK(count_files("test.h5.*") == 0);
}

static void test_resume_rejects_damaged_values()
{
    kill_run(start_endless_run());
    static const char zeros[4096];
    const off_t offset_in_samples = 180000;
    int descriptor = open(get_test_path("test.h5.1.partial"), O_WRONLY);
    CHECK(pwrite(descriptor, zeros, sizeof zeros, offset_in_samples) > 0 && close(descriptor) == 0);
    process_result run =
        run_tool("timeout", "20 " TEST_PROGRAM " run endless.yaml -o test.h5 --resume");
    CHECK(run.status == UND_BAD_INPUT);
    CHECK_CONTAINS(run.stderr_text, "test.h5.1.partial is damaged");
}

static void test_crashing_plugin_is_named_and_finished_stage_is_kept()
{
    write_text("crash.c",
               "#include <stdlib.h>\n#include <undiffuse/plugin.h>\n"
               "static bool measure(const void *, und_sample, und_estimate *) { abort(); }\n"
               "static bool create(void *, const und_setup *, und_metric *metric)\n"
               "{ metric->long_name = \"crash\"; metric->measure = measure; return true; }\n"
               "const und_plugin undiffuse_plugin = {.abi_version = UND_ABI_VERSION,\n"
               "  .kind = UND_METRIC, .name = \"crash\", .summary = \"crashes\",\n"
               "  .create.metric = create};\n");
    CHECK(
        run_tool("gcc", "-std=c23 -shared -fPIC -I" TEST_SOURCE_ROOT "/include crash.c -o crash.so")
            .status == 0);
    process_result run = try_experiment(STAGES FIRST_STAGE
                                        "  last: {do: simulate, particles: 64, metrics: [crash]}\n",
                                        "--plugin-dir .");
    CHECK(run.status == 128 + SIGABRT);
    CHECK_CONTAINS(run.stderr_text, "crashed with SIGABRT in stage \"last\"");
    CHECK_CONTAINS(run.stderr_text, "metric plugin \"crash\"");
    CHECK_CONTAINS(run_program("show test.h5.1.incomplete.h5").stdout_text, "first");

    const char *yaml = STAGES FIRST_STAGE "  last: {do: simulate, particles: 64}\n";
    run_experiment(yaml, "-o expected.h5");
    CHECK_CONTAINS(run_experiment(yaml, "--resume").stderr_text, "Resuming");
    check_same_results("expected.h5", "test.h5");
}

SUITE(output_safety, TEST(test_run_publishes_own_file_after_its_files_were_replaced),
      TEST(test_files_of_run_on_another_host_are_kept_until_its_lease_expires),
      TEST(test_resume_rejects_damaged_values),
      TEST(test_crashing_plugin_is_named_and_finished_stage_is_kept))
