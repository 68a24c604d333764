#include "app/runner/output_path.h"

#include "app/io/atomic_file.h"
#include <libgen.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

const char *und_output_path_get_default(const char *experiment_path, und_arena *arena)
{
    const char *slash = strrchr(experiment_path, '/');
    const char *name = slash ? slash + 1 : experiment_path, *dot = strrchr(name, '.');
    size_t length = dot && dot != name ? (size_t)(dot - name) : strlen(name);
    return und_format(arena, "%.*s.h5", (int)length, name);
}

bool und_output_path_check(const und_planner *planner, const und_stage_estimate *estimates,
                           const char *output_path, und_arena *arena, und_error *error)
{
    if (und_is_same_file(output_path, planner->experiment->path) ||
        und_input_files_has_path(planner->inputs, output_path))
        return und_fail(error, UND_BAD_INPUT,
                        "the output %s is one of the experiment's inputs; choose another with -o",
                        output_path);
    const double gigabyte = 1e9;
    double required_bytes = 0;
    for (size_t i = 0; i < planner->experiment->stage_count; i++)
        required_bytes += estimates[i].file_bytes;
    struct statvfs disk;
    if (statvfs(dirname(und_format(arena, "%s", output_path)), &disk) != 0 || disk.f_blocks == 0)
        return true; /* creating the file will report the directory's error */
    double available_bytes = (double)disk.f_bavail * (double)disk.f_frsize;
    return required_bytes <= available_bytes ||
           und_fail(error, UND_BAD_INPUT,
                    "%s needs %.3g GB, but its disk has %.3g GB free; reduce `record`, or choose "
                    "another output with -o",
                    output_path, required_bytes / gigabyte, available_bytes / gigabyte);
}
