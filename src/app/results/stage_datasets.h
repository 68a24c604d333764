/* Creates the dimension scales, datasets and point groups of a stage. */
#ifndef UND_RESULTS_STAGE_DATASETS_H
#define UND_RESULTS_STAGE_DATASETS_H

#include "app/results/sweep_layout.h"
#include "lib/hdf5/handles.h"

/* Creates every scale, dataset and point group of a stage. Each dataset is contiguous, at a fixed
 * file offset. After a failure, und_h5_pop_error returns the cause. */
bool und_create_stage_datasets(hid_t group, const und_sweep_layout *layout,
                               const und_outputs *shared);

#endif
