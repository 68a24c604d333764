#include "app/planner/memory_usage.h"

#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

double und_measure_heap_bytes()
{
    const struct mallinfo2 heap = mallinfo2();
    return (double)heap.uordblks + (double)heap.hblkhd;
}

static void parse_field(const char *line, const char *name, double *bytes)
{
    const double kibibyte = 1024;
    if (strncmp(line, name, strlen(name)) == 0)
        *bytes = kibibyte * strtod(line + strlen(name), nullptr);
}

und_resident_memory und_measure_resident_memory()
{
    und_resident_memory memory = {};
    FILE *file = fopen("/proc/self/status", "re");
    if (!file)
        return memory;
    for (char line[BUFSIZ]; fgets(line, sizeof line, file);) {
        parse_field(line, "VmHWM:", &memory.peak_bytes);
        parse_field(line, "RssFile:", &memory.file_bytes);
    }
    fclose(file);
    return memory;
}
