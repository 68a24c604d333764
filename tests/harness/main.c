/* Runs every suite, or those named on the command line as SUITE or SUITE/TEST. */
#include "harness/assertions.h"

#include <CUnit/Basic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/times.h>
#include <undiffuse/parallel.h>
#include <unistd.h>

enum { MAX_SUITES = 256, MAX_NAME_SIZE = 256 };

static CU_SuiteInfo suites[MAX_SUITES];
static size_t suite_count;

void register_suite(const char *name, CU_TestInfo *tests)
{
    suites[suite_count++] = (CU_SuiteInfo){.pName = name, .pTests = tests};
}

static bool is_selected(const char *suite, const char *test, int argc, char **argv)
{
    char full_name[MAX_NAME_SIZE];
    snprintf(full_name, sizeof full_name, "%s/%s", suite, test);
    for (int i = 1; i < argc; i++)
        if (strcmp(argv[i], suite) == 0 || strcmp(argv[i], full_name) == 0)
            return true;
    return argc == 1;
}

static double get_cpu_seconds()
{
    struct tms cpu_times;
    times(&cpu_times);
    return (double)(cpu_times.tms_utime + cpu_times.tms_stime + cpu_times.tms_cutime +
                    cpu_times.tms_cstime) /
           (double)sysconf(_SC_CLK_TCK);
}

/* Prints the CPU time of a test that took at least one second. */
static void tear_down_test()
{
    static double previous_seconds;
    double current_seconds = get_cpu_seconds();
    if (current_seconds - previous_seconds >= 1)
        printf("(%.1f s) ", current_seconds - previous_seconds);
    previous_seconds = current_seconds;
    free_test_resources();
}

int main(int argc, char **argv)
{
    if (CU_initialize_registry() != CUE_SUCCESS)
        return EXIT_FAILURE;
    und_set_thread_count(0);
    for (const CU_SuiteInfo *info = suites; info->pName; info++) {
        CU_pSuite suite = nullptr;
        for (const CU_TestInfo *test = info->pTests; test->pName; test++) {
            if (!is_selected(info->pName, test->pName, argc, argv))
                continue;
            if (!suite)
                suite = CU_add_suite_with_setup_and_teardown(info->pName, nullptr, nullptr, nullptr,
                                                             tear_down_test);
            CU_add_test(suite, test->pName, test->pTestFunc);
        }
    }
    setvbuf(stdout, nullptr, _IOLBF, 0);
    CU_basic_set_mode(CU_BRM_VERBOSE);
    CU_basic_run_tests();
    bool passed = CU_get_number_of_tests_run() > 0 && CU_get_number_of_failures() == 0;
    CU_cleanup_registry();
    return passed ? EXIT_SUCCESS : EXIT_FAILURE;
}
