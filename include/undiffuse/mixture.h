/* Mixtures of Gaussians, which stay mixtures under a linear process. */
#ifndef UNDIFFUSE_MIXTURE_H
#define UNDIFFUSE_MIXTURE_H

#include <undiffuse/model.h>

struct und_mixture {
    size_t dim, count;
    const double *weights;   /* [count], summing to 1 */
    const double *means;     /* [count][dim] */
    const double *variances; /* [count][dim], along each component's axes; 0 for a point */
    /* [count][dim][dim], a principal axis in each row; nullptr when they are the coordinate axes.
     */
    const double *axes;
    const int32_t *labels; /* [count]; nullptr when, in labelled data, component k is class k */
    bool is_quadrature;    /* the components are nodes along a curve, not modes */
    /* If not 0, `axes` is [count][rank][dim], and a component's variances from index `rank` on are
     * equal: that of every direction orthogonal to its axes. Always 0 in an und_data and in
     * und_model's `mixture`. */
    size_t rank;
};

/* Returns the number of axes that each component stores, if `axes` is not nullptr. */
static inline size_t und_mixture_get_axis_count(const und_mixture *mixture)
{
    return mixture->rank ? mixture->rank : mixture->dim;
}

/* Returns the Gaussian with the data's mean and covariance; it has low rank if the data has few
 * rows. Rounding may leave variances slightly negative. Do not call it in a dry run. */
UND_API und_mixture und_gaussian_fit(const und_data *data, und_arena *arena);
UND_API double und_gaussian_fit_estimate_bytes(const und_data *data);

/* Any thread. Samples x[dim][width], and fills component[width] unless it is nullptr. Uses the draw
 * indices `draw` and `draw + 1`. */
UND_API void und_mixture_draw(const und_mixture *mixture, const und_tile *tile, unsigned draw,
                              double *x, int32_t *component);

/* The variance of one component along one coordinate. */
UND_API double und_mixture_coordinate_variance(const und_mixture *mixture, size_t component,
                                               size_t index);

/* Returns data with the normalization and shape of `prototype` and the distribution `mixture`,
 * which may be nullptr to leave it unset. */
UND_API und_data *und_data_with_mixture(const und_data *prototype, const und_mixture *mixture,
                                        und_arena *arena);

/* Initializes *model as the mixture's exact model under setup->process. A labeled lane gets its
 * class-conditional model. *mixture must outlive the model. */
UND_API bool und_mixture_model(const und_mixture *mixture, const und_setup *setup,
                               und_model *model);

/* Returns model->mixture, or the model's mixture of low rank, or nullptr. */
UND_API const und_mixture *und_model_get_mixture(const und_model *model);

#endif
