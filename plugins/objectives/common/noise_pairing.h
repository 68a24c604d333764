/* The `noise` key of an objective. */
#ifndef UND_OBJECTIVES_COMMON_NOISE_PAIRING_H
#define UND_OBJECTIVES_COMMON_NOISE_PAIRING_H

#include <undiffuse/objective.h>

/* Describes one int; add it to a table as UND_INCLUDE. */
extern const und_param noise_pairing_params[];

/* Applies the default to *pairing, and sets objective->is_antithetic. */
bool resolve_noise_pairing(int *pairing, const und_setup *setup, und_objective *objective);

#endif
