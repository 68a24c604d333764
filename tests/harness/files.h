/* Reading and writing files in the test directory. */
#ifndef TESTS_HARNESS_FILES_H
#define TESTS_HARNESS_FILES_H

#include "harness/assertions.h"

#include <stdio.h>

/* `name` is relative to the test directory unless it is absolute. The write functions return the
 * full path. An I/O error aborts the test. */
const char *get_test_path(const char *name);
FILE *create_file(const char *name);
const char *write_bytes(const char *name, const void *bytes, size_t size);
const char *write_text(const char *name, const char *text);
const char *read_text(const char *name);

#endif
