#include "app/sampler/initial_state.h"

#include <math.h>

const char *const und_prior_names[] = {"exact", "matched", "standard", nullptr};

und_prior und_get_default_prior(const und_setup *setup)
{
    if (und_is_chain(setup->process) || und_is_categorical(setup->process))
        return UND_STANDARD_PRIOR;
    bool has_closed_form = setup->data->mixture || setup->data->log_density;
    return has_closed_form || und_is_nonlinear_sde(setup->process) ? UND_EXACT_PRIOR
                                                                   : UND_MATCHED_PRIOR;
}

static const und_mixture *create_gaussian(size_t dim, const double *mean, const double *variances,
                                          und_arena *arena)
{
    static const double weight = 1;
    und_mixture gaussian = {
        .dim = dim, .count = 1, .weights = &weight, .means = mean, .variances = variances};
    return und_copy(arena, &gaussian, 1, sizeof gaussian);
}

static const und_mixture *create_standard_gaussian(const und_setup *setup)
{
    size_t dim = setup->data->dim;
    double *variances = und_take(setup->arena, dim, sizeof *variances);
    und_fill(dim, setup->process->standard_sigma * setup->process->standard_sigma, variances);
    return create_gaussian(dim, und_alloc(setup->arena, dim, sizeof(double)), variances,
                           setup->arena);
}

static const und_mixture *create_matched_gaussian(const und_instant *at, const und_setup *setup)
{
    const und_data *data = setup->data;
    double *mean = und_take(setup->arena, data->dim, sizeof *mean);
    und_mixture gaussian = data->image.channels || setup->rehearsal
                               ? *create_gaussian(data->dim, mean, data->variance, setup->arena)
                               : und_gaussian_fit(data, setup->arena);
    double *variances = und_take(setup->arena, data->dim, sizeof *variances);
    for (size_t i = 0; i < data->dim; i++) {
        mean[i] = at->alpha * data->mean[i];
        variances[i] =
            at->alpha * at->alpha * fmax(gaussian.variances[i], 0) + at->sigma * at->sigma;
    }
    gaussian.means = mean;
    gaussian.variances = variances;
    return und_copy(setup->arena, &gaussian, 1, sizeof gaussian);
}

bool und_initial_distribution_init_prior(und_initial_distribution *start, und_prior prior,
                                         const und_instant *at, const und_setup *setup)
{
    const und_process *process = setup->process;
    *start = (und_initial_distribution){.data = setup->data, .process = process, .at = *at};
    if (prior == UND_EXACT_PRIOR) {
        start->data = und_population(setup->data);
        return true;
    }
    if (und_is_categorical(process)) {
        start->is_categorical_prior = true;
        return prior == UND_STANDARD_PRIOR ||
               und_refuse(
                   setup, "prior",
                   "prior = matched is not defined for categorical states; use exact or standard");
    }
    if (und_is_nonlinear_sde(process) &&
        (prior == UND_MATCHED_PRIOR || process->standard_sigma == 0))
        return und_refuse(
            setup, "prior",
            "prior = %s is not defined for this nonlinear process; use `prior: exact`, or `start`",
            und_prior_names[prior]);
    if (prior == UND_MATCHED_PRIOR && !setup->data->image.channels &&
        !und_check_memory(und_gaussian_fit_estimate_bytes(setup->data), "the matched prior",
                          setup->error))
        return false;
    start->gaussian = prior == UND_MATCHED_PRIOR ? create_matched_gaussian(at, setup)
                                                 : create_standard_gaussian(setup);
    return true;
}

static void draw_noised_data(const und_initial_distribution *start, und_tile *tile, double *x)
{
    if (start->held_out)
        und_data_take_held_out(start->data, tile, x);
    else if (start->in_order)
        und_data_take(start->data, tile, x);
    else
        und_data_draw(start->data, tile, x);

    if (start->held_out || start->at.t == 0)
        return;
    /* A copy with its own times, so that the caller's are unchanged. */
    und_tile noised_tile = *tile;
    noised_tile.t = und_scratch(tile, 1);
    noised_tile.alpha = und_scratch(tile, 1);
    noised_tile.sigma = und_scratch(tile, 1);
    und_tile_set_time(&noised_tile, &start->at);
    /* The same variates that the standard prior uses, so that runs from different priors are
     * paired. */
    const unsigned draw = und_is_categorical(start->process) ? UND_DRAW_PRIOR : UND_DRAW_PRIOR + 1;
    double *noise = und_scratch(tile, tile->dim);
    und_process_draw_noise(start->process, tile, draw, noise);
    und_process_sample_marginal(start->process, &noised_tile, x, noise, x);
}

void und_initial_distribution_draw(const und_initial_distribution *start, und_tile *tile, double *x)
{
    if (start->explicit_states) {
        und_data_take(start->explicit_states, tile, x);
        und_data_to_own_units(start->explicit_states, tile->width, x, x);
        und_data_to_working_scale(start->data, tile->width, x, x);
    } else if (start->gaussian) {
        und_mixture_draw(start->gaussian, tile, UND_DRAW_PRIOR, x, nullptr);
    } else if (start->is_categorical_prior) {
        und_process_sample_prior(start->process, tile, x);
    } else {
        draw_noised_data(start, tile, x);
    }
}
