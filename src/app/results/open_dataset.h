/* The destination of an output's values: a dataset of the result file, or memory. */
#ifndef UND_RESULTS_OPEN_DATASET_H
#define UND_RESULTS_OPEN_DATASET_H

#include "lib/hdf5/handles.h"

/* An open dataset, and the indices in it of the running sweep point. */
typedef struct und_open_dataset {
    hid_t handle;
    size_t sweep_rank, indices[UND_MAX_RANK];
    const char *file;      /* for messages */
    size_t cached_bytes;   /* bytes written since the page cache was last released */
    double *memory_buffer; /* the destination of the values if there is no handle; may be nullptr */
} und_open_dataset;

#endif
