/* Selects the method that conditions a prior, and holds what the methods share. */
#include "lib/guidance/conditional.h"

#include <math.h>

typedef und_conditioning_status conditioning_method(const und_conditioning_problem *problem,
                                                    und_conditional *conditional);

static bool is_finite_set(const und_data *prior)
{
    const und_mixture *mixture = prior->mixture;
    if (!mixture)
        return prior->count && !prior->draw;
    for (size_t i = 0; i < mixture->count * mixture->dim; i++)
        if (mixture->variances[i] != 0)
            return false;
    return true;
}

static conditioning_method *select_method(const und_conditioning_problem *problem)
{
    const und_data *prior = problem->prior;
    const und_evidence *evidence = problem->evidence;
    if (!evidence->linear && !evidence->is_unsmoothed)
        return nullptr;
    if (is_finite_set(prior))
        return und_condition_finite_set;
    if (prior->mixture && evidence->linear)
        return und_condition_mixture;
    const bool has_density =
        prior->mixture ? !prior->mixture->rank : prior->log_density && prior->support;
    const bool is_delta = evidence->linear && evidence->least_variance == 0;
    return has_density && !is_delta && problem->observation && prior->dim <= UND_MAX_CUBATURE_DIM
               ? und_condition_by_cubature
               : nullptr;
}

bool und_can_condition(const und_conditioning_problem *problem)
{
    return select_method(problem);
}

und_conditioning_status und_condition(const und_conditioning_problem *problem,
                                      und_conditional *conditional)
{
    conditioning_method *method = select_method(problem);
    *conditional = (und_conditional){};
    return method ? method(problem, conditional) : UND_NO_CLOSED_FORM;
}

typedef struct posterior_sampler {
    und_conditional conditional;
    size_t row_count;
    const double *observation;
} posterior_sampler;

static void draw_posterior(const void *fields, und_tile *tile, double *x)
{
    const posterior_sampler *self = fields;
    self->conditional.draw(self->conditional.self, tile,
                           und_broadcast_rows(tile, self->row_count, self->observation), x);
}

const und_data *und_conditional_create_data(const und_conditional *conditional,
                                            const und_conditioning_problem *problem)
{
    if (!conditional->mean)
        return nullptr;
    const posterior_sampler sampler = {*conditional, problem->evidence->rows, problem->observation};
    und_data *data = und_data_with_mixture(problem->prior, conditional->mixture, problem->arena);
    data->self = und_copy(problem->arena, &sampler, 1, sizeof sampler);
    data->draw = draw_posterior;
    data->mean = conditional->mean;
    data->variance = conditional->variance;
    double total_variance = 0;
    for (size_t i = 0; i < data->dim; i++)
        total_variance += data->variance[i];
    data->largest_scale = total_variance > 0 ? sqrt(total_variance) : 1;
    return data;
}

double *und_broadcast_rows(const und_tile *tile, size_t count, const double *values)
{
    double *rows = und_scratch(tile, count);
    for (size_t i = 0; i < count; i++)
        und_fill(tile->width, values[i], rows + i * tile->width);
    return rows;
}

double und_normalize_log_weights(size_t count, double *log_weights)
{
    double max_log_weight = -INFINITY;
    double total = 0;
    for (size_t k = 0; k < count; k++)
        max_log_weight = fmax(max_log_weight, log_weights[k]);
    if (isinf(max_log_weight))
        return max_log_weight;
    for (size_t k = 0; k < count; k++)
        total += log_weights[k] = exp(log_weights[k] - max_log_weight);
    und_scale(count, 1 / total, log_weights, log_weights);
    return max_log_weight + log(total);
}

const double *und_accumulate_weights(size_t count, const double *weights, und_arena *arena)
{
    double *sums = und_copy(arena, weights, count, sizeof *sums);
    for (size_t k = 1; k < count; k++)
        sums[k] += sums[k - 1];
    return sums;
}

size_t und_find_cumulative_index(size_t count, const double *cumulative_weights, double u)
{
    const double threshold = u * cumulative_weights[count - 1];
    size_t low = 0;
    for (size_t high = count - 1; low < high;) {
        const size_t middle = (low + high) / 2;
        if (cumulative_weights[middle] < threshold)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}
