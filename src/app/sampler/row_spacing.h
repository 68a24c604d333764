#ifndef UND_SAMPLER_ROW_SPACING_H
#define UND_SAMPLER_ROW_SPACING_H

#include <undiffuse/data.h>

/* Returns the smallest difference above `threshold` between two values of one column, among evenly
 * spaced training rows; INFINITY if there is none. */
double und_data_find_min_value_spacing(const und_data *data, double threshold);

#endif
