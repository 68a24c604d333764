/* Approximates a distribution by a finite sample. */
#ifndef UND_DATA_SAMPLE_H
#define UND_DATA_SAMPLE_H

#include <undiffuse/data.h>

/* Returns `count` rows drawn from `data`, a prefix of any larger sample with that seed. Only `dim`,
 * `count` and `read` are set. */
und_data und_data_draw_sample(const und_data *data, size_t count, uint64_t seed, und_arena *arena);

/* Returns rows with the moments of `data`: its training rows if they are not randomly cropped, and
 * otherwise a sample allocated in `arena`. Read them with noise = nullptr. */
und_data und_data_get_representative_rows(const und_data *data, und_arena *arena);

/* Returns the variance that dequantization adds to coordinate `index`, in normalized units. */
double und_data_get_dequantization_variance(const und_data *data, size_t index);

#endif
