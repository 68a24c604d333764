#include "app/cli/progress.h"

#include <math.h>
#include <omp.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum { TEXT_SIZE = 256, MAX_BAR_WIDTH = 24, MIN_BAR_WIDTH = 6, DEFAULT_COLUMNS = 80 };
enum { SECONDS_PER_MINUTE = 60, MINUTES_PER_HOUR = 60 };

/* Seconds between updates. In a log, the interval grows in proportion to the elapsed time. */
static constexpr double bar_interval = 0.2;
static constexpr double line_interval = 2;
static constexpr double line_interval_fraction = 0.2;

void und_progress_begin(und_progress *progress, FILE *stream, const char *label)
{
    *progress = (und_progress){.stream = stream,
                               .on_terminal = isatty(fileno(stream)),
                               .last_print_time = NAN,
                               .total = NAN};
    snprintf(progress->label, sizeof progress->label, "%s", label);
}

static void format_duration(double seconds, char text[TEXT_SIZE])
{
    seconds = ceil(seconds);
    double minutes = floor(seconds / SECONDS_PER_MINUTE), hours = floor(minutes / MINUTES_PER_HOUR);
    if (hours > 0)
        snprintf(text, TEXT_SIZE, "%.0f h %02.0f min", hours, fmod(minutes, MINUTES_PER_HOUR));
    else if (minutes > 0)
        snprintf(text, TEXT_SIZE, "%.0f min %02.0f s", minutes, fmod(seconds, SECONDS_PER_MINUTE));
    else
        snprintf(text, TEXT_SIZE, "%.0f s", seconds);
}

static void format_status(const und_progress *progress, double rate, const char *unit,
                          char text[2 * TEXT_SIZE])
{
    static const char *const prefixes[] = {"", "k", "M", "G", "T"};
    const double prefix_ratio = 1000, next_prefix_threshold = 999.5;
    char remaining_time[TEXT_SIZE];
    format_duration((progress->total - progress->done) / rate, remaining_time);
    size_t prefix_index = 0;
    for (; rate >= next_prefix_threshold && prefix_index + 1 < sizeof prefixes / sizeof *prefixes;
         prefix_index++)
        rate /= prefix_ratio;
    snprintf(text, (size_t)2 * TEXT_SIZE, "%.0f%%, %.3g%s %s/s, %s left",
             floor(100 * progress->done / progress->total), rate, prefixes[prefix_index], unit,
             remaining_time);
}

/* The line must not wrap, or the next could not overwrite it. */
static void draw_bar(und_progress *progress, const char *status)
{
    struct winsize window = {};
    ioctl(fileno(progress->stream), TIOCGWINSZ, &window);
    int column_count = (window.ws_col ? window.ws_col : DEFAULT_COLUMNS) - 1;
    int available_width =
        column_count - (int)(strlen(progress->label) + strlen(" [] ") + strlen(status));
    int width = available_width < MIN_BAR_WIDTH   ? MIN_BAR_WIDTH
                : available_width < MAX_BAR_WIDTH ? available_width
                                                  : MAX_BAR_WIDTH;

    char bar[MAX_BAR_WIDTH + 1] = "", line[4 * TEXT_SIZE];
    for (int i = 0; i < width; i++)
        bar[i] = (i + 1) * progress->total <= progress->done * width ? '#' : '-';
    snprintf(line, sizeof line, "%s [%s] %s", progress->label, bar, status);
    fprintf(progress->stream, "\r%.*s\033[K", column_count, line);
    progress->is_bar_visible = true;
}

void und_progress_update_with_time(und_progress *progress, double now, double done, double total,
                                   const char *unit)
{
    /* The rate is measured from a job's first update, which excludes the work that a resumed run
     * skips. */
    if (total != progress->total || done < progress->done) {
        progress->start_time = now;
        progress->initial_done = done;
    }
    progress->total = total;
    progress->done = fmin(done, total);
    if (isnan(progress->last_print_time))
        progress->last_print_time = now;

    double elapsed = now - progress->start_time;
    double interval = progress->on_terminal ? bar_interval
                                            : fmax(line_interval, line_interval_fraction * elapsed);
    if (now - progress->last_print_time < interval || elapsed <= 0 ||
        progress->done <= progress->initial_done)
        return;
    progress->last_print_time = now;

    char status[2 * TEXT_SIZE];
    format_status(progress, (progress->done - progress->initial_done) / elapsed, unit, status);
    if (progress->on_terminal)
        draw_bar(progress, status);
    else
        fprintf(progress->stream, "%s: %s\n", progress->label, status);
    fflush(progress->stream);
}

void und_progress_update(void *listener, double done, double total, const char *unit)
{
    und_progress_update_with_time(listener, omp_get_wtime(), done, total, unit);
}

void und_progress_clear(und_progress *progress)
{
    if (progress->is_bar_visible)
        fputs("\r\033[K", progress->stream);
    progress->is_bar_visible = false;
}
