/* The versioned format of a checkpoint. */
#ifndef UND_RUNNER_CHECKPOINT_FORMAT_H
#define UND_RUNNER_CHECKPOINT_FORMAT_H

#include "app/runner/checkpoint_state.h"

/* The blobs of a checkpoint file in the current format. They refer to the memory of `state`. */
und_blob_list und_checkpoint_state_encode(const und_checkpoint_state *state, und_arena *arena);
/* Accepts every format up to the current one. `path` is for messages. */
bool und_checkpoint_state_decode(und_checkpoint_state *state, und_blob_list blobs, const char *path,
                                 und_arena *arena, und_error *error);

#endif
