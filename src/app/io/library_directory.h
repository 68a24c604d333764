/* The directory of libundiffuse, which also holds the plugins and the MPI module. */
#ifndef UND_IO_LIBRARY_DIRECTORY_H
#define UND_IO_LIBRARY_DIRECTORY_H

#include <undiffuse/memory.h>

const char *und_get_library_directory(und_arena *arena);

#endif
