#include "app/cli/commands.h"
#include "app/io/sanitize.h"
#include "app/report/html.h"

#include <signal.h>
#include <stdio.h>
#include <string.h>

typedef struct report_options {
    const char *output_path, *figure_directory;
    und_export_options export_options;
} report_options;

/* Returns `input_path` with its extension replaced by .html. */
static const char *make_default_output_path(const char *input_path, und_arena *arena)
{
    const char *slash = strrchr(input_path, '/'), *dot = strrchr(slash ? slash : input_path, '.');
    return und_format(arena, "%.*s.html",
                      (int)(dot ? (size_t)(dot - input_path) : strlen(input_path)), input_path);
}

/* Validates the options of the figure files, and fills in their defaults. */
static bool resolve_export_options(und_export_options *options, bool has_figure_directory,
                                   und_error *error)
{
    enum {
        DEFAULT_WIDTH_MM = 165,
        MAX_WIDTH_MM = 1000,
        DEFAULT_FONT_SIZE = 8,
        MIN_FONT_SIZE = 4,
        MIN_MM_PER_POINT = 6
    };
    if (!has_figure_directory && (options->format || options->width_mm || options->font_size))
        return und_fail(
            error, UND_BAD_INPUT,
            "--format, --width and --font-size apply to figure files; add --figures DIR");
    options->format = options->format ? options->format : "svg";
    options->width_mm = options->width_mm ? options->width_mm : DEFAULT_WIDTH_MM;
    options->font_size = options->font_size ? options->font_size : DEFAULT_FONT_SIZE;
    if (strcmp(options->format, "svg") != 0 && strcmp(options->format, "pdf") != 0 &&
        strcmp(options->format, "png") != 0)
        return und_fail(error, UND_BAD_INPUT, "--format must be pdf, svg or png, not \"%s\"",
                        options->format);
    if (options->width_mm > MAX_WIDTH_MM)
        return und_fail(error, UND_BAD_INPUT, "--width must be at most %d (mm), not %zu",
                        MAX_WIDTH_MM, options->width_mm);
    if (options->font_size < MIN_FONT_SIZE)
        return und_fail(error, UND_BAD_INPUT, "--font-size must be at least %d (points), not %zu",
                        MIN_FONT_SIZE, options->font_size);
    return options->font_size <= options->width_mm / MIN_MM_PER_POINT ||
           und_fail(error, UND_BAD_INPUT,
                    "--width %zu is too narrow for --font-size %zu; allow at least %d mm per point",
                    options->width_mm, options->font_size, MIN_MM_PER_POINT);
}

static bool execute_report(const und_invocation *invocation)
{
    const report_options *options = invocation->options;
    signal(SIGXFSZ,
           SIG_IGN); /* exceeding the file size limit then fails the write, which is reported */
    und_report report = {
        .input_path = invocation->operands[0],
        .output_path = options->output_path
                           ? options->output_path
                           : make_default_output_path(invocation->operands[0], invocation->arena),
        .figure_directory = options->figure_directory,
        .export_options = options->export_options,
    };
    if (!resolve_export_options(&report.export_options, report.figure_directory != nullptr,
                                invocation->error) ||
        !und_report_write(&report, invocation->arena, invocation->error))
        return false;
    const char *output_path = und_text_sanitize(invocation->arena, report.output_path);
    if (report.backup_path)
        fprintf(stderr, "The earlier %s is now %s\n", output_path,
                und_text_sanitize(invocation->arena, report.backup_path));
    if (report.omitted_plot_count > 0)
        fprintf(stderr,
                "gnuplot is not installed, so %zu plots are omitted; install it to include them\n",
                report.omitted_plot_count);
    fprintf(stderr, "Wrote %s, with %zu figure%s\n", output_path, report.figure_count,
            report.figure_count == 1 ? "" : "s");
    return true;
}

static const und_option options[] = {
    {.name = "output",
     .short_name = 'o',
     .type = UND_OPTION_TEXT,
     .offset = offsetof(report_options, output_path),
     .value_name = "REPORT.html",
     .help = "the report's path; by default OUT.html, in the result file's directory"},
    {.name = "figures",
     .type = UND_OPTION_TEXT,
     .offset = offsetof(report_options, figure_directory),
     .value_name = "DIR",
     .help = "also write each figure into DIR, plots in --format and images as PNG"},
    {.name = "format",
     .type = UND_OPTION_TEXT,
     .offset = offsetof(report_options, export_options.format),
     .value_name = "FORMAT",
     .help = "svg (the default), pdf or png; pdf and png need rsvg-convert"},
    {.name = "width",
     .type = UND_OPTION_COUNT,
     .offset = offsetof(report_options, export_options.width_mm),
     .value_name = "MM",
     .help = "the width available to each plot in DIR; by default 165"},
    {.name = "font-size",
     .type = UND_OPTION_COUNT,
     .offset = offsetof(report_options, export_options.font_size),
     .value_name = "POINTS",
     .help = "the font size of the plots in DIR; by default 8"},
    {},
};

const und_command und_report_command = {
    .name = "report",
    .operands = "OUT.h5",
    .min_operands = 1,
    .max_operands = 1,
    .summary = "write an HTML report of a result file, with figures",
    .description = "The report is one self-contained page with each stage's summary and figures. "
                   "Plots are drawn by gnuplot. An earlier report of the same name is replaced, "
                   "and any other file of that name is renamed as a backup.",
    .options = options,
    .options_size = sizeof(report_options),
    .run = execute_report,
};
