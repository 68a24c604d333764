/* The range of noise levels that a time grid must resolve. */
#ifndef UND_SAMPLER_NOISE_SCALES_H
#define UND_SAMPLER_NOISE_SCALES_H

#include "app/sampler/sampler.h"

/* Returns a noise level that is negligible relative to the data's scale and, except for images, to
 * the smallest standard deviation of a coordinate that is not constant up to rounding. For the
 * exact model of a table it is also below the spacing of the values, which outliers do not inflate.
 */
double und_compute_negligible_noise_level(const und_dynamics *dynamics);

/* Returns a noise level relative to which the data's scale is negligible. */
double und_compute_dominant_noise_level(const und_data *data);

/* Returns grid options in which only the scales are set, to those that `dynamics` must resolve. */
und_grid_options und_get_default_grid_options(const und_dynamics *dynamics);

#endif
