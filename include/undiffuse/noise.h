/* Counter-based random numbers: each is a function of its key and counter, never of earlier draws
 * or of the calling thread. */
#ifndef UNDIFFUSE_NOISE_H
#define UNDIFFUSE_NOISE_H

#include <undiffuse/export.h>

#include <stddef.h>
#include <stdint.h>

typedef struct und_noise_key {
    uint32_t words[4];
} und_noise_key;

typedef struct und_noise {
    und_noise_key key;
    uint64_t particle; /* in a tile, the index of lane 0: a multiple of UND_LANES */
    uint32_t step;
} und_noise;

/* Each consumer has 32 reserved draw indices (independent streams), starting at these values. */
enum {
    UND_DRAW_DATA = 0,
    UND_DRAW_PRIOR = 32,
    UND_DRAW_BROWNIAN = 64,
    UND_DRAW_INTEGRATOR = 96,
    UND_DRAW_PROBE = 128,
    UND_DRAW_MODEL = 160,
    UND_DRAW_GUIDE = 192,
    UND_DRAW_STAGE = 224,
};

UND_API und_noise_key und_noise_key_for(uint64_t seed, const char *name);

/* Derives a child key, whose noise is independent of that of `key` and of its other children. */
UND_API und_noise_key und_noise_key_fork(und_noise_key key, const char *purpose, uint32_t number);

/* Fill out[rows][width] for `width` consecutive particles; width is a multiple of UND_LANES.
 * Normals come from 32 random bits and reach 6.7 sigma; uniforms lie strictly inside (0, 1). */
UND_API void und_normals(const und_noise *noise, unsigned draw, size_t rows, size_t width,
                         double *out);
UND_API void und_uniforms(const und_noise *noise, unsigned draw, size_t rows, size_t width,
                          double *out);

/* Fill out[count] for the single particle noise->particle, which need not be aligned. These streams
 * are independent of the two above, and a smaller `count` gives a prefix of a larger one. */
UND_API void und_particle_normals(const und_noise *noise, unsigned draw, size_t count, double *out);
UND_API void und_particle_uniforms(const und_noise *noise, unsigned draw, size_t count,
                                   double *out);

#endif
