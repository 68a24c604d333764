/* Reads the checkpoints that version 0.1.0 wrote. */
#ifndef UND_RUNNER_CHECKPOINT_FORMAT_1_H
#define UND_RUNNER_CHECKPOINT_FORMAT_1_H

#include "app/runner/checkpoint_state.h"

/* Returns false if `blobs` are not in this format. Of the journal, only a training loop's record is
 * kept, with its state in the field "format_1_state". */
bool und_checkpoint_decode_format_1(und_checkpoint_state *state, und_blob_list blobs,
                                    und_arena *arena);

#endif
