/* Progress on stderr: a bar on a terminal, and an occasional plain line elsewhere. */
#ifndef UND_CLI_PROGRESS_H
#define UND_CLI_PROGRESS_H

#include <stdio.h>

enum { UND_PROGRESS_LABEL_SIZE = 128 };

typedef struct und_progress {
    FILE *stream;
    bool on_terminal, is_bar_visible;
    char label[UND_PROGRESS_LABEL_SIZE];
    double last_print_time; /* times are in seconds */
    double start_time, initial_done, done, total;
} und_progress;

/* Starts a new task, such as a stage. Nothing is printed for a task that finishes quickly. */
void und_progress_begin(und_progress *progress, FILE *stream, const char *label);
/* A callback for und_execution_context.progress; `listener` is the und_progress. */
void und_progress_update(void *listener, double done, double total, const char *unit);
/* Like und_progress_update, with the current time `now` in seconds. */
void und_progress_update_with_time(und_progress *progress, double now, double done, double total,
                                   const char *unit);
/* Erases the bar. Call it before printing anything else; the next update redraws it. */
void und_progress_clear(und_progress *progress);

#endif
