#include "app/runner/provenance.h"

#include "config.h"

#include <sys/utsname.h>
#include <undiffuse/parallel.h>

static const char *format_date(time_t timestamp, und_arena *arena)
{
    char text[sizeof "2000-01-01T00:00:00Z"] = "";
    struct tm parts;
    strftime(text, sizeof text, "%FT%TZ", gmtime_r(&timestamp, &parts));
    return und_format(arena, "%s", text);
}

bool und_provenance_write(const und_provenance *provenance, und_result_writer *writer,
                          und_arena *arena, und_error *error)
{
    struct utsname machine = {};
    uname(&machine);
    const char *overrides = "";
    for (size_t i = 0; i < provenance->override_count; i++)
        overrides = und_format(arena, "%s%s\n", overrides, provenance->overrides[i]);

    const und_attribute attributes[] = {
        {"program", PACKAGE_STRING},
        {"compiler", __VERSION__},
        {"host", machine.nodename},
        {"system",
         und_format(arena, "%s %s %s", machine.sysname, machine.release, machine.machine)},
        {"experiment_file", provenance->experiment_file},
        {"overrides", overrides},
        {"inputs", provenance->inputs},
        {"resumed", provenance->resumed ? "yes" : ""},
        {"started", format_date(provenance->started, arena)},
        {"finished", format_date(time(nullptr), arena)},
    };
    for (size_t i = 0; i < sizeof attributes / sizeof *attributes; i++)
        if (*attributes[i].text &&
            !und_result_writer_set_text(writer, UND_PROVENANCE_GROUP, attributes[i].key,
                                        attributes[i].text, error))
            return false;
    return und_result_writer_set_number(writer, UND_PROVENANCE_GROUP, "ranks",
                                        (double)provenance->rank_count, error) &&
           und_result_writer_set_number(writer, UND_PROVENANCE_GROUP, "threads", und_thread_count(),
                                        error) &&
           und_result_writer_set_number(writer, UND_PROVENANCE_GROUP, "seconds",
                                        provenance->seconds, error);
}
