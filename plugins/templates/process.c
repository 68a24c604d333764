/* The Ornstein-Uhlenbeck process dx = -rate x dt + sqrt(2 rate) dW on [0, 1].
 * <undiffuse/process.h> also describes nonlinear processes and chains. */
#include <undiffuse/plugin.h>

#include <math.h>

typedef struct ornstein_uhlenbeck {
    double rate;
} ornstein_uhlenbeck;

/* x_t = alpha x_0 + sigma z. The drift and the diffusion follow from the two rates. */
static void compute_coefficients(const void *self, double t, und_instant *at)
{
    const ornstein_uhlenbeck *process = self;
    at->alpha = exp(-process->rate * t);
    at->sigma = sqrt(-expm1(-2 * process->rate * t)); /* 1 - exp() cancels as t approaches 0 */
    at->alpha_rate = -process->rate * at->alpha;
    at->variance_rate = 2 * process->rate * at->alpha * at->alpha;
}

static bool create_process(void *self, const und_setup *setup, und_process *process)
{
    (void)self;
    (void)setup;
    process->properties =
        (und_process_properties){.state_space = UND_REAL_STATE, .has_gaussian_marginals = true};
    process->at = compute_coefficients;
    process->t_max = 1;
    process->t_small = 1e-5;
    process->standard_sigma = 1;
    return true;
}

static const und_param params[] = {
    {.key = "rate",
     .type = UND_REAL,
     .offset = offsetof(ornstein_uhlenbeck, rate),
     .fallback = "5",
     .bounds = UND_POSITIVE,
     .help = "the mean-reversion rate"},
    {},
};

const und_plugin undiffuse_plugin = {
    .abi_version = UND_ABI_VERSION,
    .kind = UND_PROCESS,
    .name = "template",
    .summary = "Ornstein-Uhlenbeck: relaxation to N(0, 1) at a constant rate",
    .params = params,
    .size = sizeof(ornstein_uhlenbeck),
    .create.process = create_process,
};
