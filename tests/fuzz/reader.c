#include "reader.h"

#include <undiffuse/parallel.h>

#include <math.h>
#include <stdlib.h>
#include <string.h>

static bool is_valid_file_data(const file_data *file)
{
    bool is_valid = file->count > 0 && file->dim > 0;
    for (size_t i = 0; i < file->count * file->dim; i++)
        is_valid &= isfinite(get_file_value(file, i)) != 0;
    for (size_t i = 0; file->names && i < file->dim; i++)
        is_valid &= strlen(file->names[i]) > 0;
    for (size_t i = 0; file->class_names && i < file->count; i++)
        is_valid &= strlen(file->class_names[i]) > 0;
    return is_valid;
}

/* Consumes one mixed-radix digit of *option_code. Returns UND_NO_CHOICE for half of the digit's
 * values, and otherwise a choice below choice_count. */
static int decode_option(size_t *option_code, size_t choice_count)
{
    size_t option = *option_code % (2 * choice_count);
    *option_code /= 2 * choice_count;
    return option < choice_count ? UND_NO_CHOICE : (int)(option - choice_count);
}

static void run_reader(bool (*read)(const read_context *, file_buffer, file_data *),
                       const uint8_t *bytes, size_t size, size_t option_code)
{
    und_error error = {};
    read_context context = {.arena = und_arena_new(), .scratch = und_arena_new(), .error = &error};
    context.format.delimiter = decode_option(&option_code, SPACE + 1);
    context.format.decimal = decode_option(&option_code, 2);
    context.format.header = decode_option(&option_code, 2);
    context.format.channels = decode_option(&option_code, 2);
    context.format.skip = decode_option(&option_code, 1) == 0;
    context.format.labels = decode_option(&option_code, 1) == 0 ? "1" : nullptr;
    context.format.columns =
        decode_option(&option_code, 1) == 0 ? und_node_text(context.arena, "2") : nullptr;

    file_data file = {};
    bool succeeded =
        read(&context, (file_buffer){und_copy(context.scratch, bytes, size, 1), size}, &file);
    und_arena_free(context.scratch);
    if (succeeded ? !is_valid_file_data(&file) : error.status != UND_BAD_INPUT || !*error.message)
        abort();
    und_arena_free(context.arena);
}

int fuzz_reader(bool (*read)(const read_context *, file_buffer, file_data *), const uint8_t *bytes,
                size_t size)
{
    const size_t prime = 31;
    size_t hash = 0;
    for (size_t i = 0; i < size; i++)
        hash = hash * prime + bytes[i];
    und_set_thread_count(1);
    run_reader(read, bytes, size, 0); /* the defaults, then options that vary with the input */
    run_reader(read, bytes, size, hash);
    return 0;
}
