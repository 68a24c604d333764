/* Compares a guide's samples with a known posterior. */
#ifndef UND_CONFORMANCE_GUIDE_POSTERIOR_H
#define UND_CONFORMANCE_GUIDE_POSTERIOR_H

#include "app/conformance/fixture.h"

/* Records no result if the posterior is unknown, or the guide does not claim to sample it. */
void und_check_guide_posterior(und_check_context *context, const und_fixture *fixture);

/* Runs `sampler` to its end, and fills out[dim][width] with the samples, or NAN if a step fails. */
bool und_run_guided_tile(const und_sampler *sampler, und_tile *tile, double *out, und_error *error);

#endif
