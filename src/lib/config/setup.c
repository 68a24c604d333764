#include <undiffuse/setup.h>

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

bool und_make(const und_setup *setup, und_kind kind, const und_node **spec, void *component)
{
    return setup->host->make(setup, kind, spec, component);
}

bool und_read_result(const und_setup *setup, const char *file, const char *stage, const char *name,
                     und_result *result)
{
    return setup->host->read_result(setup, file, stage, name, result);
}

const und_result *und_result_find_member(const und_result *group, const char *name)
{
    for (size_t i = 0; i < group->member_count; i++)
        if (strcmp(group->members[i].name, name) == 0)
            return &group->members[i];
    return nullptr;
}

bool und_note_input(const und_setup *setup, const char *path)
{
    return setup->host->note_input(setup, path);
}

void und_report_setup_progress(const und_setup *setup, double done, double total, const char *unit)
{
    if (setup->host && setup->host->report_progress)
        setup->host->report_progress(setup, done, total, unit);
}

bool und_refuse(const und_setup *setup, const char *key, const char *format, ...)
{
    char message[UND_MESSAGE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);

    const und_node *value = key ? und_node_get(setup->node, key) : nullptr;
    return und_node_refuse(value ? value : setup->node, setup->error, "%s", message);
}
