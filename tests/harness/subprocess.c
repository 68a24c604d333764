#include "harness/subprocess.h"

#include "harness/files.h"

#include <fcntl.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MAX_ARGUMENTS = 64, SIGNAL_STATUS_OFFSET = 128 };

pid_t start_tool(const char *tool, const char *arguments)
{
    char *argv[MAX_ARGUMENTS] = {FORMAT("%s", tool)};
    char *remaining_arguments = FORMAT("%s", arguments);
    for (size_t i = 1; i + 1 < MAX_ARGUMENTS; i++)
        argv[i] = strtok_r(remaining_arguments, " ", &remaining_arguments);

    const int flags = O_WRONLY | O_CREAT | O_TRUNC;
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addchdir_np(&actions, get_test_directory());
    posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "stdout", flags, S_IRWXU);
    posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "stderr", flags, S_IRWXU);
    pid_t pid;
    int spawn_error = posix_spawnp(&pid, argv[0], &actions, nullptr, argv, environ);
    posix_spawn_file_actions_destroy(&actions);
    REQUIRE(spawn_error == 0, "cannot start %s", argv[0]);
    return pid;
}

pid_t start_program(const char *arguments)
{
    return start_tool(TEST_PROGRAM, arguments);
}

process_result wait_for_process(pid_t pid)
{
    int status;
    REQUIRE(waitpid(pid, &status, 0) == pid, "waitpid failed for process %d", (int)pid);
    return (process_result){
        .status = WIFEXITED(status) ? WEXITSTATUS(status) : SIGNAL_STATUS_OFFSET + WTERMSIG(status),
        .stdout_text = read_text("stdout"),
        .stderr_text = read_text("stderr"),
    };
}

process_result run_program(const char *arguments)
{
    return wait_for_process(start_program(arguments));
}

process_result run_tool(const char *tool, const char *arguments)
{
    return wait_for_process(start_tool(tool, arguments));
}

process_result try_experiment(const char *yaml, const char *arguments)
{
    write_text("test.yaml", yaml);
    return run_program(FORMAT("run test.yaml --force --quiet %s", arguments));
}

process_result run_experiment(const char *yaml, const char *arguments)
{
    process_result run = try_experiment(yaml, arguments);
    REQUIRE(run.status == 0, "the run exited with status %d: %s", run.status, run.stderr_text);
    return run;
}

/* A child's ru_maxrss starts at its parent's peak, so a small process must be the parent.
 * AddressSanitizer's fake stacks take more pages as a run gets longer, and are turned off. */
double measure_peak_rss_bytes(const char *yaml, const char *arguments)
{
    write_text("test.yaml", yaml);
    const process_result run = run_tool(
        "time", FORMAT("-f %%M -o peak_kilobytes env ASAN_OPTIONS=detect_stack_use_after_return=0 "
                       "%s run test.yaml --force --quiet %s",
                       TEST_PROGRAM, arguments));
    REQUIRE(run.status == 0, "the run exited with status %d: %s", run.status, run.stderr_text);
    return 1024 * strtod(read_text("peak_kilobytes"), nullptr);
}
