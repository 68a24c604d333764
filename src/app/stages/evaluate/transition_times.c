/* The speciation and collapse times that the data's covariance predicts (Biroli et al. 2024). */
#include "app/stages/evaluate/evaluate.h"

#include <math.h>

/* The eigenvalues of a larger covariance would cost more than the curves. */
enum { MAX_DIM = 4096 };

static und_output *declare_time(und_stage *stage, const char *name, const char *long_name)
{
    return und_add_output(stage->outputs, (und_output){.name = name,
                                                       .units = UND_TIME_UNITS,
                                                       .long_name = long_name,
                                                       .headline = true});
}

void und_evaluation_plan_transition_times(und_evaluation *self, und_stage *stage)
{
    const und_data *population = und_population(self->setup->data);
    if (population->dim > MAX_DIM)
        return;
    if (self->posterior.class_count)
        self->speciation_time = declare_time(
            stage, "speciation_time", "speciation time predicted from the largest eigenvalue");
    if (self->posterior.point_count > 1)
        self->collapse_time = declare_time(stage, "collapse_time",
                                           "collapse time predicted by the Gaussian approximation");
    if (self->speciation_time || self->collapse_time)
        stage->memory_bytes += und_gaussian_fit_estimate_bytes(population);
}

/* Returns an upper bound on the mutual information of x_0 and x_t, which is exact for a Gaussian
 * and for separated components. */
static double compute_information_bound(const und_mixture *mixture, double level)
{
    double information = 0;
    for (size_t k = 0; k < mixture->count; k++) {
        const double weight = mixture->weights[k];
        information -= weight > 0 ? weight * log(weight) : 0;
        for (size_t i = k * mixture->dim; i < (k + 1) * mixture->dim; i++)
            information += weight / 2 * log1p(fmax(mixture->variances[i], 0) / (level * level));
    }
    return information;
}

/* Returns the noise level at which the information equals ln(point_count), by bisection. */
static double find_collapse_level(const und_mixture *gaussian, const und_mixture *mixture,
                                  size_t point_count)
{
    constexpr int iteration_count = 60;
    double low = 1e-30, high = 1e30;
    for (int iteration = 0; iteration < iteration_count; iteration++) {
        const double level = sqrt(low * high);
        const double information =
            fmin(compute_information_bound(gaussian, level),
                 mixture ? compute_information_bound(mixture, level) : INFINITY);
        *(information > log((double)point_count) ? &low : &high) = level;
    }
    return high;
}

static bool write_time_at_level(const und_setup *setup, und_output *output, double level)
{
    const double t = und_process_time_at_level(setup->process, level);
    return und_output_write(output, &t, setup->error);
}

bool und_evaluation_write_transition_times(const und_evaluation *self)
{
    if (!self->speciation_time && !self->collapse_time)
        return true;
    const und_setup *setup = self->setup;
    const und_data *population = und_population(setup->data);
    const und_mixture gaussian = und_gaussian_fit(population, setup->arena);
    /* On the clock of dx = -x dt + sqrt(2) dW the time is ln(eigenvalue) / 2. */
    if (self->speciation_time && !write_time_at_level(setup, self->speciation_time,
                                                      sqrt(fmax(gaussian.variances[0] - 1, 0))))
        return false;
    return !self->collapse_time ||
           write_time_at_level(
               setup, self->collapse_time,
               find_collapse_level(&gaussian, population->mixture, self->posterior.point_count));
}
