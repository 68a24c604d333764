/* The contents of a checkpoint: the identity of its experiment, and the run's progress. */
#ifndef UND_RUNNER_CHECKPOINT_STATE_H
#define UND_RUNNER_CHECKPOINT_STATE_H

#include "app/io/blob_map.h"
#include "app/results/extent_copy.h"

/* All stages before the last started one are finished. */
typedef struct und_run_progress {
    size_t started_stage_count, finished_point_count;
} und_run_progress;

typedef struct und_stage_record {
    const char *written_digest;  /* of its keys in the experiment file; nullptr in format 1 */
    const char *resolved_digest; /* of its keys with every default filled in */
    /* For a started stage. */
    const char *settings; /* the resolved keys as YAML; format 1 has them in the result file only */
    und_stage_extents extents;
} und_stage_record;

typedef struct und_checkpoint_state {
    und_run_progress progress;
    size_t last_point_count; /* of the last started stage */
    double seconds;          /* total run time, including the earlier runs that were resumed */
    const char *inputs;      /* in the format of und_input_files_format_checksums */
    size_t stage_count;
    und_stage_record *stages;
    und_blob_map journal; /* of the next point */
} und_checkpoint_state;

#endif
