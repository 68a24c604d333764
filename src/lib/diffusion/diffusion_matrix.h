/* The products with a diffusion matrix that only the program needs. Any thread. */
#ifndef UND_DIFFUSION_DIFFUSION_MATRIX_H
#define UND_DIFFUSION_DIFFUSION_MATRIX_H

#include "lib/core/private_export.h"

#include <undiffuse/process.h>

/* Elementwise out += scale a b. */
UND_PRIVATE_API void und_add_products(size_t count, double scale, const double *a, const double *b,
                                      double *out);

/* Sets out[und_count_noise_sources][width] to G^T v. `g` is laid out as in und_diffusion_terms. */
UND_PRIVATE_API void und_multiply_transposed_diffusion(const und_process *process,
                                                       const und_tile *tile, const double *g,
                                                       const double *v, double *out);

#endif
