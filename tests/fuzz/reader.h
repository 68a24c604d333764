#ifndef TESTS_FUZZ_READER_H
#define TESTS_FUZZ_READER_H

#include "data/file/reader.h"

/* Runs `read` on the input. Aborts if it returns invalid data, or fails without UND_BAD_INPUT and a
 * message. */
int fuzz_reader(bool (*read)(const read_context *, file_buffer, file_data *), const uint8_t *bytes,
                size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

#endif
