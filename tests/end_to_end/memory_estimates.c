#include "harness/files.h"
#include "harness/subprocess.h"

#include <stdlib.h>
#include <string.h>

#define SIMULATE "stages: {a: {do: simulate, steps: 1, record: {samples: 0}, "
#define IMAGES "data: {type: dead_leaves, side: 32, size: 16}\n"

/* Sanitizers replace the allocator, and reserve more address space than any limit allows. */
#ifdef __SANITIZE_ADDRESS__
static const bool has_sanitizer = true;
#else
static const bool has_sanitizer = false;
#endif

static void test_estimates_are_within_factor_of_two_of_peak()
{
    const char *const experiments[] = {
        "data: {type: gaussian, dim: 50000}\n" SIMULATE "particles: 32}}\n",
        "data: {type: gaussian, dim: 200, size: 30000}\nmodel: empirical\n" SIMULATE
        "particles: 16}}\n",
        "data: {type: gaussian, dim: 2}\n" SIMULATE "particles: 4e5, metrics: [kl]}}\n",
        "data: {type: gaussian, dim: 20000}\nstages: {a: {do: likelihood, steps: 1, examples: "
        "32}}\n",
        IMAGES "model: unet\nstages: {a: {do: train, iterations: 1, batch: 16}}\n",
    };
    for (size_t i = 0; i < sizeof experiments / sizeof *experiments; i++) {
        const double peak_bytes = measure_peak_rss_bytes(experiments[i], "--threads 2");
        const char *text =
            strstr(run_program("check test.yaml --threads 2").stdout_text, "needs about ");
        char *unit = nullptr;
        const double bytes = text ? 1e6 * strtod(text + strlen("needs about "), &unit) : 0;
        set_test_context("%sestimate %g, peak %g", experiments[i], bytes, peak_bytes);
        CHECK(unit && strncmp(unit, " MB", strlen(" MB")) == 0);
        CHECK(has_sanitizer || (bytes > peak_bytes / 2 && bytes < 2 * peak_bytes));
    }
}

static void test_address_space_limit_is_checked()
{
    if (has_sanitizer)
        return;
    write_text("test.yaml", "data: {type: gaussian, dim: 1000000}\n" SIMULATE "particles: 64}}\n");
    const process_result run =
        run_tool("prlimit", "--as=1000000000 " TEST_PROGRAM " check test.yaml --threads 2");
    CHECK(run.status == UND_BAD_INPUT);
    CHECK_CONTAINS(run.stderr_text, "`ulimit -v` allows 1 GB");
}

SUITE(memory_estimates, TEST(test_estimates_are_within_factor_of_two_of_peak),
      TEST(test_address_space_limit_is_checked))
