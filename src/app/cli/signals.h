/* On SIGINT or SIGTERM, a run writes a checkpoint and stops. */
#ifndef UND_CLI_SIGNALS_H
#define UND_CLI_SIGNALS_H

#include <stdatomic.h>

/* Call before any thread starts. Blocks the signals in all threads but one idle thread, because
 * oneDNN's matrix products point the stack into the heap, where a handler's frame would overwrite
 * live data. */
void und_start_signal_thread();

/* Returns the flag that either signal sets. If the run does not stop within the grace period, the
 * program exits, losing only the work since the last checkpoint. Non-root ranks ignore the signals,
 * because rank 0 needs them for the checkpoint and then terminates them. */
const atomic_bool *und_install_interrupt_handlers(bool is_root);

#endif
