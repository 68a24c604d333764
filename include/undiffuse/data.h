/* Data: the distribution at t = 0, as a generator or as a finite set of examples. The simulator
 * computes in normalized units (`working_scale` in function names), and converts results to the
 * data's original units (`own_units`). */
#ifndef UNDIFFUSE_DATA_H
#define UNDIFFUSE_DATA_H

#include <undiffuse/setup.h>
#include <undiffuse/tile.h>

enum { UND_MAX_DIM = 1 << 22 };

typedef struct und_mixture und_mixture;
typedef struct und_symbol_distribution und_symbol_distribution; /* see categorical.h */

/* All 0 unless the values are images, which are laid out [channel][row][column]. */
typedef struct und_image_shape {
    size_t channels, rows, columns;
} und_image_shape;

/* The rows of the files that data was loaded from. All 0 for other data. */
typedef struct und_row_counts {
    size_t read;          /* examples found in the files, including the next two counts */
    size_t missing;       /* dropped because a cell is missing */
    size_t other_class;   /* dropped because their class is not selected */
    size_t skipped_lines; /* non-blank lines of text that are neither examples nor the header */
} und_row_counts;

struct und_data {
    const void *self;
    size_t dim;
    und_image_shape image;
    const char *const *names; /* [dim] column names, or nullptr */
    /* [dim]: original = shift + scale * normalized. Both are nullptr for the identity. */
    const double *shift, *scale;
    double quantum;   /* the quantization step in original units, or 0 */
    double white;     /* the white level of 8-bit images (black is 0) in original units, or 0 */
    bool dequantized; /* examples get uniform noise one `quantum` wide */
    bool cropped;     /* examples are random crops of larger images */
    bool binary;      /* every value is 0 or 1 */
    size_t classes;   /* the class count; labels are 0 to classes - 1 */
    double t;         /* the diffusion time of the values: 0 unless they come from a stage */
    bool simulated;   /* the values are an earlier stage's final states */

    /* The sampler of a generator. Any thread. Fills x[dim][width], and tile->label if there are
     * classes, using tile->noise with draw indices from UND_DRAW_DATA. */
    void (*draw)(const void *self, und_tile *tile, double *x);

    /* A finite set: `count` training rows, then `test_count` held-out rows. `read` runs on any
     * thread, fills x[dim] and returns the label. `noise` drives dequantization and cropping; if it
     * is nullptr, the example is returned as stored. `read` is nullptr in a dry run if the stage
     * that supplies the rows has not run. */
    size_t count, test_count;
    int32_t (*read)(const void *self, size_t row, const und_noise *noise, double *x);

    /* The exact distribution, if known. It and `draw` remain set when the `size` key fixes a
     * training set. */
    const und_mixture *mixture;
    const und_data *population; /* the source distribution of a `size` subset; set by the host */
    /* Any thread. Computes the normalized log-density out[width] at x[dim][width]. */
    void (*log_density)(const void *self, const und_tile *tile, const double *x, double *out);
    const struct und_span *support; /* [dim], optional: a bounding box of that density */

    /* The host computes those that are unset: from the training rows, else from the mixture, else
     * from a sample. */
    const double *mean, *variance; /* [dim] */
    const double *covariance;      /* [dim][dim]; optional, see und_data_covariance */
    double smallest_scale;         /* the smallest length scale; 0 if the density is not smooth */
    double largest_scale;          /* at least the standard deviation in any direction */

    /* [classes] UTF-8 names in NFC, indexed by label; nullptr if the classes are only numbered. */
    const char *const *class_names;
    /* Categorical data: K > 0, and every value is an integer from 0 to K - 1. `shift` and `scale`
     * are then nullptr. 0 for other data. */
    size_t symbol_count;
    const char *const *symbol_names; /* [symbol_count] UTF-8 strings, or nullptr */
    bool has_missing; /* `read` returns NaN for some values; requires setup->allows_missing */
    und_row_counts rows;
    size_t peak_bytes; /* the peak memory use of loading the data; 0 if negligible */
    const und_symbol_distribution *symbol_distribution; /* of categorical data, if known */
};

/* Returns the distribution that a sampler should reproduce: the source of a `size` subset,
 * otherwise `data` itself. */
static inline const und_data *und_population(const und_data *data)
{
    return data->population ? data->population : data;
}

/* Each fills x[dim][width] and tile->label, on any thread. */

/* Draws independent samples: from the generator, or training rows with replacement. */
UND_API void und_data_draw(const und_data *data, und_tile *tile, double *x);
/* Reads in order: particle i gets training row i % count. A generator is sampled instead. */
UND_API void und_data_take(const und_data *data, und_tile *tile, double *x);
/* Like und_data_take, for the held-out rows. A generator is sampled, even when `size` has fixed a
 * training set. Requires und_data_has_held_out(data). */
UND_API void und_data_take_held_out(const und_data *data, und_tile *tile, double *x);
UND_API bool und_data_has_held_out(const und_data *data);

/* Convert x[dim][width] to original units and to normalized units. `out` may alias x. */
UND_API void und_data_to_own_units(const und_data *data, size_t width, const double *x,
                                   double *out);
UND_API void und_data_to_working_scale(const und_data *data, size_t width, const double *x,
                                       double *out);
/* Returns the term that converts a log-density from normalized to original units. */
UND_API double und_data_log_jacobian(const und_data *data);
/* Returns the smallest quantization step of any coordinate, in normalized units. */
UND_API double und_data_get_min_quantization_step(const und_data *data);

/* Averages over the coordinates. For images, the variance is about the pooled mean. */
UND_API double und_pooled_mean(const und_data *data);
UND_API double und_pooled_variance(const und_data *data);

/* Returns the covariance [dim][dim] in normalized units. Expensive for large data sets; do not call
 * it in a dry run. */
UND_API const double *und_data_covariance(const und_data *data, und_arena *arena);

#endif
