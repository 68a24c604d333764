#include "app/executor/mpi_loader.h"

#include "app/io/library_directory.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <undiffuse/parallel.h>
#include <unistd.h>

/* Returns nullptr unless `variable` is set to a rank count other than 1. */
static const char *get_rank_count(const char *variable)
{
    const char *rank_count = getenv(variable);
    return rank_count && strcmp(rank_count, "1") != 0 ? rank_count : nullptr;
}

/* Reads the environment variables set by Open MPI's launcher, by PMI launchers such as MPICH's,
 * and by srun. Returns nullptr for a single process. */
static const char *get_launcher_rank_count()
{
    const char *setting = getenv("UNDIFFUSE_MPI");
    if (setting && strcmp(setting, "no") == 0)
        return nullptr;
    const char *rank_count = get_rank_count("OMPI_COMM_WORLD_SIZE");
    if (!rank_count)
        rank_count = get_rank_count("PMI_SIZE");
    return !rank_count && getenv("PMIX_RANK") ? get_rank_count("SLURM_STEP_NUM_TASKS") : rank_count;
}

bool und_mpi_load(const und_communicator **communicator, und_arena *arena, und_error *error)
{
    *communicator = nullptr;
    const char *launcher_rank_count = get_launcher_rank_count();
    if (!launcher_rank_count)
        return true;
    /* A copy, since setenv may invalidate the result of getenv. */
    launcher_rank_count = und_format(arena, "%s", launcher_rank_count);
    const char *path = und_format(arena, "%s/undiffuse-mpi.so", und_get_library_directory(arena));
    if (access(path, F_OK) != 0)
        return und_fail(error, UND_BAD_INPUT,
                        "this undiffuse was built without MPI (%s does not exist); install MPI and "
                        "rebuild, or set UNDIFFUSE_MPI=no to run each process independently",
                        path);
    /* Untrusted HDF5 files are tested in a forked process. Without this setting, fork corrupts
     * InfiniBand's registered memory on older kernels, and libfabric aborts. */
    setenv("RDMAV_FORK_SAFE", "1", false);
    /* RTLD_GLOBAL, because Open MPI's modules resolve symbols from this library. */
    void *library = dlopen(path, RTLD_NOW | RTLD_GLOBAL);
    und_communicator_init_function *init_communicator = nullptr;
    *(void **)&init_communicator =
        library ? dlsym(library, "undiffuse_init_communicator") : nullptr;
    if (!init_communicator)
        return und_fail(error, UND_FAILED, "cannot load MPI module %s: %s", path, dlerror());

    und_communicator *initialized = und_alloc(arena, 1, sizeof *initialized);
    init_communicator(initialized);
    if (initialized->rank_count == 1) {
        initialized->finalize();
        return und_fail(error, UND_BAD_INPUT,
                        "the launcher started %s ranks, but MPI reports 1, so it belongs to "
                        "another MPI than undiffuse was built with; use that MPI's mpirun, or set "
                        "UNDIFFUSE_MPI=no to run each process independently",
                        launcher_rank_count);
    }
    initialized->thread_count = (size_t)und_thread_count();
    initialized->broadcast(&initialized->thread_count, sizeof initialized->thread_count);
    *communicator = initialized;
    return true;
}
