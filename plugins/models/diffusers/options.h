/* Reads the options of one JSON object. A function that finds an invalid option records the first
 * such error and returns a valid value, so the caller checks `has_failed` once. */
#ifndef MODELS_DIFFUSERS_OPTIONS_H
#define MODELS_DIFFUSERS_OPTIONS_H

#include <jansson.h>
#include <undiffuse/plugin.h>

typedef struct mapped_file {
    const uint8_t *bytes;
    size_t size;
} mapped_file;

typedef struct option_reader {
    const und_setup *setup;
    const char *path;
    json_t *unread; /* the options that have not been taken */
    bool has_failed;
} option_reader;

/* Returns the parsed object, which lives as long as `arena`, or nullptr. */
json_t *und_json_parse_object(const und_setup *setup, const char *path, mapped_file file,
                              und_arena *arena);

/* Removes an option from `unread` and returns it; nullptr if it is absent. */
json_t *und_option_take(option_reader *reader, const char *key);
/* `expected` completes "must be". */
void und_option_reject(option_reader *reader, const char *key, const json_t *value,
                       const char *expected);

/* These convert `value`, which belongs to `key`, and return `fallback` if it is nullptr. */
size_t und_option_to_count(option_reader *reader, const char *key, const json_t *value,
                           size_t fallback, size_t min, size_t max);
/* Accepts a number in (0, 1). */
double und_option_to_fraction(option_reader *reader, const char *key, const json_t *value,
                              double fallback);
/* `choices` is a JSON array, and its first item is the default. Returns the index. */
size_t und_option_to_choice(option_reader *reader, const char *key, const json_t *value,
                            const char *choices);

static inline size_t take_count(option_reader *reader, const char *key, size_t fallback, size_t min,
                                size_t max)
{
    return und_option_to_count(reader, key, und_option_take(reader, key), fallback, min, max);
}

static inline double take_fraction(option_reader *reader, const char *key, double fallback)
{
    return und_option_to_fraction(reader, key, und_option_take(reader, key), fallback);
}

static inline size_t take_choice(option_reader *reader, const char *key, const char *choices)
{
    return und_option_to_choice(reader, key, und_option_take(reader, key), choices);
}

#endif
