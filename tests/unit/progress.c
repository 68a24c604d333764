#include "app/cli/progress.h"
#include "harness/files.h"

#include <string.h>

/* Returns the output for 2e6 work units per second, updated each second from `initial_work`. */
static const char *capture_progress(bool on_terminal, double initial_work, int seconds,
                                    double total)
{
    FILE *stream = create_file("progress");
    und_progress progress;
    und_progress_begin(&progress, stream, "sampling");
    progress.on_terminal = on_terminal;
    for (int second = 0; second <= seconds; second++)
        und_progress_update_with_time(&progress, second, initial_work + 2e6 * second, total,
                                      "steps");
    und_progress_clear(&progress);
    fclose(stream);
    return read_text("progress");
}

static void test_log_output_is_rate_limited_plain_lines()
{
    CHECK(!*capture_progress(false, 0, 1, 1e9));
    CHECK(strcmp(capture_progress(false, 0, 2, 2e8),
                 "sampling: 2%, 2M steps/s, 1 min 38 s left\n") == 0);

    size_t line_count = 0;
    for (const char *c = capture_progress(false, 0, 3600, 1e10); *c; c++)
        line_count += *c == '\n';
    CHECK(line_count > 10 && line_count < 45);
}

static void test_resumed_run_rate_excludes_earlier_work()
{
    CHECK_CONTAINS(capture_progress(false, 1e8, 2, 2e8), "52%, 2M steps/s, 48 s left");
}

static void test_terminal_bar_is_drawn_and_cleared()
{
    CHECK(strcmp(capture_progress(true, 0, 1, 4e6),
                 "\rsampling [############------------] 50%, 2M steps/s, "
                 "1 s left\033[K\r\033[K") == 0);
}

SUITE(progress, TEST(test_log_output_is_rate_limited_plain_lines),
      TEST(test_resumed_run_rate_excludes_earlier_work),
      TEST(test_terminal_bar_is_drawn_and_cleared))
