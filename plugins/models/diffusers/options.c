#include "models/diffusers/options.h"

#include <stdlib.h>

static void release_json(void *value)
{
    json_decref(value);
}

json_t *und_json_parse_object(const und_setup *setup, const char *path, mapped_file file,
                              und_arena *arena)
{
    json_error_t error;
    json_t *root = json_loadb((const char *)file.bytes, file.size, JSON_REJECT_DUPLICATES, &error);
    und_defer(arena, release_json, root);
    if (json_is_object(root))
        return root;
    und_refuse(setup, "path", "%s has invalid JSON at byte %d: %s; download or save it again", path,
               error.position, root ? "expected an object" : error.text);
    return nullptr;
}

json_t *und_option_take(option_reader *reader, const char *key)
{
    json_t *value = json_incref(json_object_get(reader->unread, key));
    und_defer(reader->setup->arena, release_json, value);
    json_object_del(reader->unread, key);
    return value;
}

void und_option_reject(option_reader *reader, const char *key, const json_t *value,
                       const char *expected)
{
    if (reader->has_failed)
        return;
    reader->has_failed = true;
    char *text = value ? json_dumps(value, JSON_ENCODE_ANY | JSON_ENSURE_ASCII) : nullptr;
    und_refuse(reader->setup, "path", "%s: %.80s = %.80s is not supported; it must be %s",
               reader->path, key, text ? text : "its default", expected);
    free(text);
}

size_t und_option_to_count(option_reader *reader, const char *key, const json_t *value,
                           size_t fallback, size_t min, size_t max)
{
    if (!value)
        return fallback;
    const json_int_t count = json_integer_value(value);
    if (json_is_integer(value) && count >= (json_int_t)min && count <= (json_int_t)max)
        return (size_t)count;
    und_option_reject(reader, key, value,
                      und_format(reader->setup->arena, "an integer from %zu to %zu", min, max));
    return min;
}

double und_option_to_fraction(option_reader *reader, const char *key, const json_t *value,
                              double fallback)
{
    const double number = value ? json_number_value(value) : fallback;
    if (number > 0 && number < 1)
        return number;
    und_option_reject(reader, key, value, "a number between 0 and 1");
    return fallback;
}

size_t und_option_to_choice(option_reader *reader, const char *key, const json_t *value,
                            const char *choices)
{
    if (!value)
        return 0;
    json_t *list = json_loads(choices, 0, nullptr);
    und_defer(reader->setup->arena, release_json, list);
    for (size_t i = 0; i < json_array_size(list); i++)
        if (json_equal(json_array_get(list, i), value))
            return i;
    und_option_reject(reader, key, value, und_format(reader->setup->arena, "one of %s", choices));
    return 0;
}
