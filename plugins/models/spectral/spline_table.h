/* The spectral model's tables.
 *
 * They use normalized coordinates y = (x - alpha mean) / radius, where
 * radius^2 = alpha^2 data_std^2 + sigma^2, so that the density keeps unit scale at all times.
 * Then y = signal y_0 + noise z, and the tables hold
 *
 *     psi = (log p(y) + |y|^2 / 2 + log(2 pi) dim / 2) / signal,
 *
 * which, unlike p, is smooth in the tails, and gives the denoiser even as signal goes to 0. */
#ifndef UND_MODELS_SPECTRAL_SPLINE_TABLE_H
#define UND_MODELS_SPECTRAL_SPLINE_TABLE_H

#include <undiffuse/fokker_planck.h>
#include <undiffuse/model.h>

#include <math.h>

/* A table is a quintic B-spline in space, and a cubic in the time coordinate. */
enum { SPLINE_TAP_COUNT = 6, TIME_TERM_COUNT = 4 };

typedef struct spline_table {
    und_span time_span;
    und_lattice lattice;
    double *coefficients;                  /* [nodes][TIME_TERM_COUNT], Chebyshev in time */
    double curvature[UND_LATTICE_MAX_DIM]; /* of -psi beyond the lattice */
} spline_table;

typedef struct spline_table_set {
    const und_process *process;
    bool is_linear;
    const double *mean;
    double data_std;
    double finest_scale;    /* the data's smallest length scale / data_std */
    double min_noise_level; /* lower clamp on sigma / alpha, for nonsmooth data */
    size_t count;
    spline_table *tables; /* [count], sorted by time_span */
} spline_table_set;

typedef struct normalized_coordinates {
    double radius, signal, noise;
    double time_coordinate; /* the density changes at a roughly constant rate in this */
} normalized_coordinates;

static inline normalized_coordinates compute_coordinates(const spline_table_set *self, double t,
                                                         double alpha, double sigma)
{
    double signal = alpha * self->data_std;
    double noise = fmax(sigma, alpha * self->min_noise_level);
    normalized_coordinates coordinates = {.radius = sqrt(signal * signal + noise * noise),
                                          .time_coordinate = t};
    coordinates.signal = signal / coordinates.radius;
    coordinates.noise = noise / coordinates.radius;
    double signal_scale = coordinates.signal * self->finest_scale;
    if (self->is_linear)
        coordinates.time_coordinate =
            log(coordinates.noise * coordinates.noise + signal_scale * signal_scale) / 2 -
            coordinates.signal;
    return coordinates;
}

/* Computes the tables, with at most about `cells` along each axis. The caller must first set every
 * member except `count` and `tables`. */
bool und_spline_tables_build(spline_table_set *self, und_fokker_planck *solver, double cells,
                             const und_setup *setup);

/* Returns the approximate peak memory of und_spline_tables_build. */
double und_spline_tables_estimate_bytes(const spline_table_set *self,
                                        const und_fokker_planck *solver, double cells,
                                        const und_setup *setup);

/* The `evaluate` callback of a model with predicts = UND_BLEND. */
void und_spline_tables_evaluate(const void *self, const und_tile *tile, const und_query *query);

/* Replaces density[nodes] with its logarithm. Values below density_floor times the peak are
 * extrapolated as a Gaussian tail. Returns the Gaussian's standard deviation in cells. */
double und_tails_extrapolate_log_density(const und_lattice *lattice, double density_floor,
                                         double *density);

#endif
