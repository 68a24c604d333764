/* The Gaussian chain of Sohl-Dickstein et al. 2015: x_t = sqrt(1 - beta) x + sqrt(beta) z. */
#include "processes/common/chain_schedule.h"

#include <math.h>

/* The last reverse step adds beta_1 to the variance, so by default beta_1 is this fraction of
 * smallest_scale^2 or, if the density is not known to be smooth, of the mean variance. */
static constexpr double smallest_scale_fraction = 1e-3;
static constexpr double mean_variance_fraction = 1e-5;
static constexpr double max_first_beta = 1e-4;
/* That step also shrinks x towards 0, which costs beta_1 x^2 / 2 nats. */
static constexpr double max_shrinkage_cost = 1e-3;
/* By default the final noise level is this many times the data's radius about the origin. */
static constexpr double final_noise_ratio = 100;

static bool create_gaussian(void *self, const und_setup *setup, und_process *process)
{
    const und_data *data = setup->data;
    double variance = 0;
    double radius = 1, max_second_moment = 0;
    for (size_t i = 0; i < data->dim; i++) {
        variance += data->variance[i] / (double)data->dim;
        max_second_moment =
            fmax(max_second_moment, data->mean[i] * data->mean[i] + data->variance[i]);
        radius = fmax(radius, fabs(data->mean[i]) + data->largest_scale);
    }
    double variance_limit = data->smallest_scale > 0
                                ? smallest_scale_fraction * pow(data->smallest_scale, 2)
                                : mean_variance_fraction * (variance > 0 ? variance : 1);
    const chain_defaults defaults = {.schedule = "geometric",
                                     .first_beta = fmin(fmin(variance_limit, max_first_beta),
                                                        2 * max_shrinkage_cost / max_second_moment),
                                     .last_alpha_bar = pow(final_noise_ratio * radius, -2)};
    process->properties = (und_process_properties){.state_space = UND_REAL_STATE,
                                                   .time_domain = UND_DISCRETE_TIME,
                                                   .has_gaussian_marginals = true};
    return create_chain(self, defaults, setup, process);
}

const und_plugin undiffuse_plugin = {
    .abi_version = UND_ABI_VERSION,
    .kind = UND_PROCESS,
    .name = "gaussian",
    .summary = "a chain of Gaussian steps towards N(0, I)",
    .params = chain_schedule_params,
    .size = sizeof(chain_schedule),
    .create.process = create_gaussian,
};
