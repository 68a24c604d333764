#include <undiffuse/exponential.h>

#include <math.h>

double und_log_snr(const und_instant *at)
{
    return log(at->alpha / at->sigma);
}

bool und_require_gaussian_marginals(const und_setup *setup, const char *integrator_name)
{
    return und_has_gaussian_marginals(setup->process) ||
           und_refuse(setup, nullptr,
                      "%s needs a process that scales the data and adds Gaussian noise; %s",
                      integrator_name,
                      und_is_nonlinear_sde(setup->process) ? "use heun" : "use ancestral");
}

/* Returns log(lower noise level / higher noise level), in [-infinity, 0]. */
static double compute_log_level_ratio(const und_instant *from, const und_instant *to)
{
    double from_level = from->sigma * to->alpha;
    double to_level = to->sigma * from->alpha;
    return from_level == to_level ? 0
                                  : log(fmin(from_level, to_level) / fmax(from_level, to_level));
}

/* The next state's noise is retained_scale times the current noise, plus injected_scale times a new
 * standard normal. */
static und_posterior build_posterior(const und_instant *from, const und_instant *to,
                                     double retained_scale, double injected_scale)
{
    /* If sigma is 0, then x = alpha D, so either can carry the whole coefficient. */
    double state =
        from->sigma > 0 ? retained_scale * to->sigma / from->sigma : to->alpha / from->alpha;
    return (und_posterior){
        .state = state,
        .clean = to->alpha - state * from->alpha,
        .std = injected_scale * to->sigma,
        .mean = {.clean = to->alpha, .score = -retained_scale * to->sigma * from->sigma},
    };
}

und_posterior und_exponential_posterior(const und_instant *from, const und_instant *to,
                                        double stochasticity)
{
    if (stochasticity == 0)
        return build_posterior(from, to, 1, 0);
    double log_retained_scale = stochasticity * stochasticity * compute_log_level_ratio(from, to);
    double retained_scale = exp(log_retained_scale);
    return build_posterior(from, to, retained_scale,
                           sqrt(-expm1(log_retained_scale) * (1 + retained_scale)));
}

und_posterior und_ddim_posterior(const und_instant *from, const und_instant *to, double eta)
{
    if (eta == 0 || eta >= 1)
        return und_exponential_posterior(from, to, eta);
    double injected_variance = -eta * eta * expm1(2 * compute_log_level_ratio(from, to));
    return build_posterior(from, to, sqrt(1 - injected_variance), sqrt(injected_variance));
}

void und_posterior_step(und_step *step, const und_posterior *posterior)
{
    und_tile *tile = step->tile;
    const double *mean = step->x;
    double scale = posterior->state;
    if (step->dynamics->model) {
        double *predicted_mean = und_scratch(tile, tile->dim);
        und_predict_blend(step, posterior->mean, step->from, step->x, predicted_mean);
        mean = predicted_mean;
        scale = 1;
    }
    if (posterior->std == 0) {
        und_scale(step->size, scale, mean, step->x);
        return;
    }
    double *z = und_scratch(tile, tile->dim);
    und_increment(step, z);
    und_combine2(step->size, scale, mean, posterior->std, z, step->x);
}
