#include "app/cli/crash_handler.h"

#include "app/executor/crash_context.h"

#include <dlfcn.h>
#include <execinfo.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <undiffuse/plugin.h>
#include <unistd.h>

enum { MAX_FRAME_COUNT = 64, SIGNAL_STACK_BYTES = 1 << 17, REPORT_TIMEOUT_SECONDS = 5 };

static struct sigaction previous_actions[NSIG];
static pid_t main_pid; /* a forked child must not rename the result file */

/* Control characters are replaced, since paths and stage names come from the user. */
static void write_text(const char *text)
{
    for (; *text; text++)
        (void)!write(STDERR_FILENO, (unsigned char)*text < ' ' && *text != '\n' ? "?" : text, 1);
}

static void write_texts(const char *const *texts)
{
    for (; *texts; texts++)
        write_text(*texts);
}

#define WRITE_TEXTS(...) write_texts((const char *[]){__VA_ARGS__, nullptr})

/* Names the innermost plugin on the stack. The dynamic loader is not async-signal-safe, so this
 * runs last and under a timeout. */
static void report_plugin()
{
    void *frames[MAX_FRAME_COUNT];
    const int frame_count = backtrace(frames, MAX_FRAME_COUNT);
    for (int i = 0; i < frame_count; i++) {
        Dl_info object;
        void *handle = dladdr(frames[i], &object)
                           ? dlopen(object.dli_fname, RTLD_LAZY | RTLD_NOLOAD)
                           : nullptr;
        const und_plugin *plugin = handle ? dlsym(handle, "undiffuse_plugin") : nullptr;
        if (!plugin)
            continue;
        WRITE_TEXTS("The crash is in the ", und_kind_name(plugin->kind), " plugin \"", plugin->name,
                    "\" (", object.dli_fname, "); `undiffuse plugin-test` checks a plugin\n");
        return;
    }
    write_text("No plugin is on the stack; this is a bug in undiffuse, or a plugin has corrupted "
               "memory\n");
}

static void handle_crash(int signal_number)
{
    static atomic_flag is_reporting = ATOMIC_FLAG_INIT;
    /* Several threads usually crash together, and the first one ends the process. */
    if (atomic_flag_test_and_set(&is_reporting))
        sleep(REPORT_TIMEOUT_SECONDS);
    else if (getpid() == main_pid) {
        const und_crash_context *context = und_get_crash_context();
        signal(SIGALRM, SIG_DFL);
        alarm(REPORT_TIMEOUT_SECONDS);
        WRITE_TEXTS("\nundiffuse: crashed with SIG", sigabbrev_np(signal_number));
        if (context->stage_name)
            WRITE_TEXTS(" in stage \"", context->stage_name, "\"");
        write_text("\n");
        if (context->output_file && und_atomic_file_is_linked(context->output_file) &&
            rename(context->output_file->temporary_path, context->incomplete_path) == 0)
            WRITE_TEXTS("The finished stages are in ", context->incomplete_path,
                        "; fix the error and rerun with --resume to reuse them\n");
        report_plugin();
    }
    sigaction(signal_number, &previous_actions[signal_number], nullptr);
    raise(signal_number);
}

void und_install_crash_handler()
{
    static char signal_stack[SIGNAL_STACK_BYTES]; /* for a stack overflow on the main thread */
    sigaltstack(&(stack_t){.ss_sp = signal_stack, .ss_size = sizeof signal_stack}, nullptr);
    main_pid = getpid();
    void *frame;
    backtrace(&frame, 1); /* the first call loads the unwinder, which allocates */
    const struct sigaction action = {.sa_handler = handle_crash, .sa_flags = SA_ONSTACK};
    const int signals[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT};
    for (size_t i = 0; i < sizeof signals / sizeof *signals; i++)
        sigaction(signals[i], &action, &previous_actions[signals[i]]);
}
