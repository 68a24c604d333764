#include "app/io/library_directory.h"

#include <dlfcn.h>
#include <libgen.h>
#include <undiffuse/params.h>

const char *und_get_library_directory(und_arena *arena)
{
    /* A function's address may be a PLT stub in the executable, but a string literal is in the
     * library that defines it. */
    Dl_info library = {.dli_fname = ""};
    dladdr(und_kind_name(UND_DATA), &library);
    return dirname(und_format(arena, "%s", library.dli_fname));
}
