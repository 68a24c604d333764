#include "app/cli/signals.h"

#include <pthread.h>
#include <signal.h>
#include <sys/time.h>
#include <undiffuse/error.h>
#include <unistd.h>

static const struct timeval grace_period = {.tv_sec = 1, .tv_usec = 800000};
static atomic_bool is_interrupted;

static void handle_timeout(int)
{
    static const char message[] =
        "\nundiffuse: interrupted, and timed out before writing a new checkpoint. Run the same "
        "command with --resume to continue from the last checkpoint\n";
    (void)!write(STDERR_FILENO, message, sizeof message - 1);
    _exit(UND_FAILED);
}

static void handle_interrupt(int)
{
    if (!atomic_exchange(&is_interrupted, true))
        setitimer(ITIMER_REAL, &(struct itimerval){.it_value = grace_period}, nullptr);
}

static void *wait_for_signals(void *unused)
{
    for (;;)
        pause();
    return unused;
}

void und_start_signal_thread()
{
    pthread_t signal_thread;
    if (pthread_create(&signal_thread, nullptr, wait_for_signals, nullptr) != 0)
        return;
    pthread_detach(signal_thread);
    sigset_t blocked_signals;
    sigemptyset(&blocked_signals);
    sigaddset(&blocked_signals, SIGINT);
    sigaddset(&blocked_signals, SIGTERM);
    sigaddset(&blocked_signals, SIGALRM);
    pthread_sigmask(SIG_BLOCK, &blocked_signals, nullptr);
}

const atomic_bool *und_install_interrupt_handlers(bool is_root)
{
    struct sigaction action = {.sa_handler = is_root ? handle_interrupt : SIG_IGN,
                               .sa_flags = SA_RESTART};
    sigaction(SIGINT, &action, nullptr);
    sigaction(SIGTERM, &action, nullptr);
    action.sa_handler = handle_timeout;
    sigaction(SIGALRM, &action, nullptr);
    return &is_interrupted;
}
