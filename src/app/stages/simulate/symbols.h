/* The recorders of categorical processes in continuous time. */
#ifndef UND_STAGES_SIMULATE_SYMBOLS_H
#define UND_STAGES_SIMULATE_SYMBOLS_H

#include "app/stages/simulate/recorder.h"

#include <undiffuse/jump.h>

extern const und_recorder und_symbol_probability_recorder, und_sequence_statistics_recorder,
    und_factorization_error_recorder;

/* Returns the data that the particles should follow, if its distribution is known and cheap to
 * obtain; otherwise nullptr. */
const und_data *und_recorder_get_symbol_target(const und_recorder_context *context);

#endif
