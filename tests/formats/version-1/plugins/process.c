/* The Ornstein-Uhlenbeck process dx = -rate x dt + sqrt(2 rate) dW on [0, 1].
 * <undiffuse/process.h> also describes nonlinear processes and chains. */
#include <undiffuse/plugin.h>

#include <math.h>

typedef struct relaxation {
    double rate;
} relaxation;

/* x_t = alpha x_0 + sigma z. The drift and the diffusion follow from the two rates. */
static void marginal_at(const void *self, double t, und_instant *at)
{
    const relaxation *process = self;
    at->alpha = exp(-process->rate * t);
    at->sigma = sqrt(-expm1(-2 * process->rate * t)); /* 1 - exp() cancels as t approaches 0 */
    at->alpha_rate = -process->rate * at->alpha;
    at->variance_rate = 2 * process->rate * at->alpha * at->alpha;
}

static bool create(void *self, const und_setup *setup, und_process *process)
{
    (void)self;
    (void)setup;
    process->family = UND_LINEAR;
    process->at = marginal_at;
    process->t_max = 1;
    process->t_small = 1e-5;
    process->standard_sigma = 1;
    return true;
}

static const und_param params[] = {
    {.key = "rate",
     .type = UND_REAL,
     .offset = offsetof(relaxation, rate),
     .fallback = "5",
     .bounds = UND_POSITIVE,
     .help = "how fast the data is forgotten"},
    {},
};

const und_plugin undiffuse_plugin = {
    .abi_version = UND_ABI_VERSION,
    .kind = UND_PROCESS,
    .name = "template",
    .summary = "Ornstein-Uhlenbeck: relaxation to N(0, 1) at a constant rate",
    .params = params,
    .size = sizeof(relaxation),
    .create.process = create,
};
