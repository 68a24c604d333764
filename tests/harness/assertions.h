/* Suite registration, and assertions that print their operands on failure. */
#ifndef TESTS_HARNESS_ASSERTIONS_H
#define TESTS_HARNESS_ASSERTIONS_H

#include <CUnit/CUnit.h>
#include <undiffuse/memory.h>

/* Place once at the end of a file: SUITE(noise, TEST(test_normals_have_unit_variance), ...) */
#define TEST(function) {#function, function}
#define SUITE(name, ...)                                                                           \
    [[gnu::constructor]] static void register_##name()                                             \
    {                                                                                              \
        static CU_TestInfo tests[] = {__VA_ARGS__, CU_TEST_INFO_NULL};                             \
        register_suite(#name, tests);                                                              \
    }
void register_suite(const char *name, CU_TestInfo *tests);

/* Both are valid until the running test ends. The directory is initially empty. */
und_arena *get_test_arena();
const char *get_test_directory();

/* Returns a printf-formatted string allocated in the test arena. */
#define FORMAT(...) und_format(get_test_arena(), __VA_ARGS__)

/* Sets text that is appended to failure messages, such as the current case of a loop. */
void set_test_context(const char *format, ...) UND_PRINTF(1);

#define CHECK(condition) check_true(condition, #condition, __FILE__, __LINE__)
#define CHECK_NEAR(value, expected, tolerance)                                                     \
    check_near(value, expected, tolerance, #value, __FILE__, __LINE__)
#define CHECK_CONTAINS(text, substring) check_contains(text, substring, __FILE__, __LINE__)
/* Aborts the test with a printf-formatted message unless `condition` holds. */
#define REQUIRE(condition, ...)                                                                    \
    ((condition) ? (void)0 : abort_test(FORMAT(__VA_ARGS__), __FILE__, __LINE__))
/* Aborts the test with error->message if `call` returns false. */
#define REQUIRE_OK(call, error) require_ok(call, error, __FILE__, __LINE__)

bool check_true(bool condition, const char *expression, const char *file, int line);
bool check_near(double value, double expected, double tolerance, const char *expression,
                const char *file, int line);
bool check_contains(const char *text, const char *substring, const char *file, int line);
void require_ok(bool succeeded, const und_error *error, const char *file, int line);
[[noreturn]] void abort_test(const char *reason, const char *file, int line);

/* Called by main after each test: frees its arena and removes its directory. */
void free_test_resources();

#endif
