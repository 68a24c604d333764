/* The exact transition, where there is one: the forward SDE of a linear process, and any dynamics
 * whose model is one Gaussian. Along each of that Gaussian's axes, with variance v at time t, the
 * deviation over sqrt v is an Ornstein-Uhlenbeck process in log(v / alpha^2). */
#include <undiffuse/exponential.h>
#include <undiffuse/matrix.h>
#include <undiffuse/mixture.h>
#include <undiffuse/plugin.h>

#include <math.h>

typedef struct exact {
    const und_mixture *gaussian;
} exact;

static bool step_forward_sde(const void *, und_step *step)
{
    und_posterior kernel = und_exponential_posterior(step->from, step->to, 1);
    und_posterior_step(step, &kernel);
    return true;
}

/* A deviation from the mean evolves as for a point mass whose noise includes the data variance. */
static und_instant add_data_variance(const und_instant *instant, double variance)
{
    return (und_instant){.alpha = instant->alpha,
                         .sigma = hypot(instant->alpha * sqrt(variance), instant->sigma)};
}

/* Adds `scale` times the Gaussian's mean to x. */
UND_VECTORISED static void add_mean(const und_mixture *gaussian, double scale, size_t width,
                                    double *x)
{
    for (size_t row = 0; row < gaussian->dim; row++) {
        double shift = scale * gaussian->means[row];
#pragma omp simd
        for (size_t lane = 0; lane < width; lane++)
            x[row * width + lane] += shift;
    }
}

static double *rotate_to_principal_axes(const und_mixture *gaussian, const und_tile *tile,
                                        double *x)
{
    if (!gaussian->axes)
        return x;
    double *rotated = und_scratch(tile, tile->dim);
    und_matrix_apply(und_mixture_get_axis_count(gaussian), tile->dim, gaussian->axes, false,
                     tile->width, x, rotated);
    return rotated;
}

static und_posterior compute_axis_kernel(const und_step *step, double variance)
{
    const und_instant from = add_data_variance(step->from, variance);
    const und_instant to = add_data_variance(step->to, variance);
    return und_exponential_posterior(&from, &to, step->dynamics->stochasticity);
}

/* A Gaussian of low rank applies the kernel of its residual variance in every direction, and then
 * the difference from it along each axis. */
static bool step_gaussian(const void *self, und_step *step)
{
    const und_mixture *gaussian = ((const exact *)self)->gaussian;
    und_tile *tile = step->tile;
    const size_t width = tile->width, axis_count = und_mixture_get_axis_count(gaussian);

    add_mean(gaussian, -step->from->alpha, width, step->x);
    double *deviation = rotate_to_principal_axes(gaussian, tile, step->x);
    double *noise = step->x, *z = deviation; /* multiplied by 0 for the ODE */
    if (step->dynamics->stochasticity > 0) {
        noise = und_scratch(tile, tile->dim);
        und_increment(step, noise);
        z = rotate_to_principal_axes(gaussian, tile, noise);
    }

    const und_posterior residual =
        gaussian->rank ? compute_axis_kernel(step, gaussian->variances[tile->dim - 1])
                       : (und_posterior){};
    for (size_t axis = 0; axis < axis_count; axis++) {
        const und_posterior kernel = compute_axis_kernel(step, gaussian->variances[axis]);
        double *row = deviation + axis * width;
        und_combine2(width, kernel.state - residual.state, row, kernel.std - residual.std,
                     z + axis * width, row);
    }

    double *out = gaussian->rank ? und_scratch(tile, tile->dim) : step->x;
    if (gaussian->axes)
        und_matrix_apply(tile->dim, axis_count, gaussian->axes, true, width, deviation, out);
    if (gaussian->rank)
        und_combine3(tile->dim * width, 1, out, residual.state, step->x, residual.std, noise,
                     step->x);
    add_mean(gaussian, step->to->alpha, width, step->x);
    return true;
}

static bool create_exact(void *fields, const und_setup *setup, und_integrator *integrator)
{
    exact *self = fields;
    if (!und_require_gaussian_marginals(setup, "the exact integrator"))
        return false;
    if (setup->model) {
        self->gaussian = und_model_get_mixture(setup->model);
        if (!self->gaussian || self->gaussian->count != 1)
            return und_refuse(
                setup, nullptr,
                "integrator = exact requires the forward SDE or a model of one Gaussian, but the "
                "model has %zu Gaussian components; use dpmpp, or dopri5 for the ODE",
                self->gaussian ? self->gaussian->count : 0);
    }

    integrator->step = setup->model ? step_gaussian : step_forward_sde;
    integrator->ode_order = INFINITY;
    integrator->weak_order = INFINITY;
    /* The distribution is exact, but a given Brownian path enters only through its increments. */
    integrator->strong_order = 1;
    integrator->exponential = true;
    integrator->serves_chains = !setup->reverse;
    integrator->stays_off_end = true;
    return true;
}

const und_plugin undiffuse_plugin = {
    .abi_version = UND_ABI_VERSION,
    .kind = UND_INTEGRATOR,
    .name = "exact",
    .summary = "the exact transition, for the forward SDE or a Gaussian model",
    .size = sizeof(exact),
    .create.integrator = create_exact,
};
