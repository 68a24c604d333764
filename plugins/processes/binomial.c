/* The binomial chain of Sohl-Dickstein et al. 2015: each step resamples a bit with probability
 * beta. */
#include "processes/common/chain_schedule.h"

#include <math.h>

static const chain_defaults defaults = {
    .schedule = "erase", .first_beta = 1e-4, .last_alpha_bar = 1e-4};

typedef struct binomial {
    chain_schedule chain;
    double base_rate;
} binomial;

static bool create_binomial(void *fields, const und_setup *setup, und_process *process)
{
    binomial *self = fields;
    const und_data *data = setup->data;
    if (!data->binary)
        return und_refuse(setup, nullptr,
                          "a binomial chain needs binary data, and this data is not all 0 and 1; "
                          "set `binarize` for file data, or use `process: gaussian`");
    if (isnan(self->base_rate)) {
        double expected_one_count = 0;
        for (size_t i = 0; i < data->dim; i++)
            expected_one_count += data->mean[i];
        self->base_rate = expected_one_count / (double)data->dim;
    }
    if (self->base_rate <= 0 || self->base_rate >= 1)
        return und_refuse(setup, "base_rate",
                          "base_rate = %g makes every resampled bit equal; set base_rate strictly "
                          "between 0 and 1",
                          self->base_rate);
    process->properties = (und_process_properties){.state_space = UND_CATEGORICAL_STATE,
                                                   .time_domain = UND_DISCRETE_TIME,
                                                   .noise_type = UND_JUMP_NOISE,
                                                   .symbol_count = 2};
    process->base_rate = self->base_rate;
    return create_chain(&self->chain, defaults, setup, process);
}

static const und_param binomial_params[] = {
    {.key = "chain",
     .type = UND_INCLUDE,
     .offset = offsetof(binomial, chain),
     .table = chain_schedule_params},
    {.key = "base_rate",
     .type = UND_REAL,
     .offset = offsetof(binomial, base_rate),
     .bounds = UND_POSITIVE,
     .max = 1,
     .help =
         "the probability that a resampled bit is 1; by default the fraction of ones in the data"},
    {},
};

const und_plugin undiffuse_plugin = {
    .abi_version = UND_ABI_VERSION,
    .kind = UND_PROCESS,
    .name = "binomial",
    .summary = "a chain that resamples bits until they are independent",
    .params = binomial_params,
    .size = sizeof(binomial),
    .create.process = create_binomial,
};
