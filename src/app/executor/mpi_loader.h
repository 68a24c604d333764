/* Initializes MPI when the program was started by mpirun or srun. MPI is linked into a separate
 * module, so other runs neither load nor initialize it. */
#ifndef UND_EXECUTOR_MPI_LOADER_H
#define UND_EXECUTOR_MPI_LOADER_H

#include "app/executor/communicator.h"
#include <undiffuse/memory.h>

/* Sets *communicator to nullptr in a single-process run. Call after setting the thread count. */
bool und_mpi_load(const und_communicator **communicator, und_arena *arena, und_error *error);

#endif
