#include "app/report/render/gnuplot.h"

#include "app/report/render/subprocess.h"
#include <undiffuse/dynamic_array.h>

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

/* A placeholder is this letter followed by the text's index. */
#define PLACEHOLDER_PREFIX "Q"

und_gnuplot_script *und_gnuplot_script_new(und_arena *arena)
{
    und_gnuplot_script script = {.arena = arena, .commands = und_string_buffer_new(arena)};
    return und_copy(arena, &script, 1, sizeof script);
}

void und_gnuplot_append(und_gnuplot_script *script, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vfprintf(script->commands->stream, format, arguments);
    va_end(arguments);
}

const char *und_gnuplot_add_placeholder(und_gnuplot_script *script, const char *text)
{
    script->texts = und_array_grow(script->arena, script->texts, script->text_count, sizeof text);
    script->texts[script->text_count] = text ? text : "";
    return und_format(script->arena, "'" PLACEHOLDER_PREFIX "%zu'", script->text_count++);
}

static void replace_placeholders(const und_gnuplot_script *script, const char *svg, FILE *output)
{
    const int radix = 10;
    for (const char *match; (match = strstr(svg, ">" PLACEHOLDER_PREFIX));) {
        char *end;
        size_t text_index = strtoul(match + strlen(">" PLACEHOLDER_PREFIX), &end, radix);
        fwrite(svg, 1, (size_t)(match + 1 - svg), output);
        if (text_index < script->text_count)
            und_html_write_escaped(output, script->texts[text_index]);
        svg = end;
    }
    fputs(svg, output);
}

const und_string_buffer *und_gnuplot_run(und_gnuplot_script *script, bool *is_gnuplot_missing,
                                         und_error *error)
{
    const char *const arguments[] = {"gnuplot", "--default-settings", nullptr};
    if (!und_string_buffer_flush(script->commands, error))
        return nullptr;
    const und_string_buffer *svg =
        und_run_filter(script->arena, arguments, script->commands, is_gnuplot_missing, error);
    if (!svg)
        return nullptr;
    if (!strstr(svg->bytes, "</svg>")) {
        und_fail(error, UND_FAILED, "gnuplot failed: its SVG output is incomplete");
        return nullptr;
    }
    und_string_buffer *output = und_string_buffer_new(script->arena);
    replace_placeholders(script, svg->bytes, output->stream);
    return und_string_buffer_flush(output, error) ? output : nullptr;
}
