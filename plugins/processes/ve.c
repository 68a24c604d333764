/* Variance-exploding SDEs, dx = g(t) dW: Brownian motion, the geometric schedule of Song et al.
 * 2021, and sigma = t from Karras et al. 2022. */
#include <undiffuse/plugin.h>

#include <math.h>

enum { BROWNIAN, GEOMETRIC, EDM };
static const char *const schedule_names[] = {"brownian", "geometric", "edm", nullptr};

/* By default the final noise level is at least this many times the data's largest scale. */
static constexpr double final_noise_ratio = 20;

typedef struct ve {
    int schedule;
    double sigma, t_max, sigma_min, sigma_max;
} ve;

static void compute_brownian_coefficients(const void *self, double t, und_instant *at)
{
    const ve *process = self;
    at->sigma = process->sigma * sqrt(t);
    at->variance_rate = process->sigma * process->sigma;
}

/* The SDE's exact marginal, which starts from sigma = 0. The usual sigma_min (sigma_max /
 * sigma_min)^t would leave that much noise in every sample. */
static void compute_geometric_coefficients(const void *self, double t, und_instant *at)
{
    const ve *process = self;
    double rate = 2 * log(process->sigma_max / process->sigma_min);
    double growth = expm1(rate * t);
    at->sigma = process->sigma_min * sqrt(growth);
    at->variance_rate = process->sigma_min * process->sigma_min * rate * (growth + 1);
}

static void compute_edm_coefficients(const void *, double t, und_instant *at)
{
    at->sigma = t;
    at->variance_rate = 2 * t;
}

/* Applies `default_value` to an unset parameter of this schedule, and rejects one of another. */
static bool resolve_parameter(const ve *self, const und_setup *setup, const char *key,
                              bool is_applicable, double *value, double default_value)
{
    if (is_applicable && isnan(*value))
        *value = default_value;
    return is_applicable || isnan(*value) ||
           und_refuse(setup, key,
                      "the %s schedule takes no %s (set to %g); remove it, or change `schedule`",
                      schedule_names[self->schedule], key, *value);
}

static bool create_ve(void *fields, const und_setup *setup, und_process *process)
{
    ve *self = fields;
    if (self->schedule == UND_NO_CHOICE)
        self->schedule = isnan(self->sigma) && isnan(self->t_max) ? GEOMETRIC : BROWNIAN;

    bool is_geometric = self->schedule == GEOMETRIC;
    double min_final_sigma = final_noise_ratio * setup->data->largest_scale;
    double t_max = self->schedule == EDM ? fmax(80, min_final_sigma) : 1;
    if (!resolve_parameter(self, setup, "sigma", self->schedule == BROWNIAN, &self->sigma, 1) ||
        !resolve_parameter(self, setup, "t_max", !is_geometric, &self->t_max, t_max) ||
        !resolve_parameter(self, setup, "sigma_min", is_geometric, &self->sigma_min, 0.01) ||
        !resolve_parameter(self, setup, "sigma_max", is_geometric, &self->sigma_max,
                           fmax(50, min_final_sigma)))
        return false;
    if (is_geometric && self->sigma_min >= self->sigma_max)
        return und_refuse(setup, "sigma_min", "sigma_min (%g) must be less than sigma_max (%g)",
                          self->sigma_min, self->sigma_max);

    process->properties =
        (und_process_properties){.state_space = UND_REAL_STATE, .has_gaussian_marginals = true};
    process->at = is_geometric            ? compute_geometric_coefficients
                  : self->schedule == EDM ? compute_edm_coefficients
                                          : compute_brownian_coefficients;
    process->t_max = is_geometric ? 1 : self->t_max;
    process->t_small =
        self->schedule == EDM ? fmin(0.002, self->t_max / 1000) : process->t_max * 1e-5;
    process->standard_sigma = und_process_at(process, process->t_max).sigma;
    return true;
}

static const und_param ve_params[] = {
    {.key = "schedule",
     .type = UND_CHOICE,
     .offset = offsetof(ve, schedule),
     .choices = schedule_names,
     .help = "how the noise grows; geometric by default, or brownian if sigma or t_max is given"},
    {.key = "sigma",
     .type = UND_REAL,
     .offset = offsetof(ve, sigma),
     .bounds = UND_POSITIVE,
     .help = "brownian: the constant diffusion; 1 by default"},
    {.key = "t_max",
     .type = UND_REAL,
     .offset = offsetof(ve, t_max),
     .bounds = UND_POSITIVE,
     .help = "brownian and edm: the final time; by default 1, and for edm 80, or more for data "
             "with a large scale"},
    {.key = "sigma_min",
     .type = UND_REAL,
     .offset = offsetof(ve, sigma_min),
     .bounds = UND_POSITIVE,
     .help = "geometric: the noise level where growth turns geometric; 0.01 by default"},
    {.key = "sigma_max",
     .type = UND_REAL,
     .offset = offsetof(ve, sigma_max),
     .bounds = UND_POSITIVE,
     .help =
         "geometric: the noise level at t = 1; by default 50, or more for data with a large scale"},
    {},
};

const und_plugin undiffuse_plugin = {
    .abi_version = UND_ABI_VERSION,
    .kind = UND_PROCESS,
    .name = "ve",
    .summary = "variance-exploding: noise is added and alpha stays 1",
    .params = ve_params,
    .size = sizeof(ve),
    .create.process = create_ve,
};
