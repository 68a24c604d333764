#include "processes/common/chain_schedule.h"

#include <undiffuse/decoder.h>

#include <math.h>

enum { ERASE, RELEASED, LINEAR, COSINE, GEOMETRIC, LEARNED, LISTED };
enum { DEFAULT_STEPS = 1000, MAX_STEPS = 10000000, BISECTION_COUNT = 40 };

/* Ho et al. 2020 go from 1e-4 to 0.02 in 1000 steps. Other step counts T preserve beta * T. */
static constexpr double scaled_beta_min = 0.1;
static constexpr double scaled_beta_max = 20;
/* Nichol and Dhariwal 2021. */
static constexpr double cosine_offset = 0.008;
static constexpr double max_beta = 0.999;

static const char *const schedule_names[] = {"erase",     "released", "linear", "cosine",
                                             "geometric", "learned",  nullptr};

const und_param chain_schedule_params[] = {
    {.key = "steps",
     .type = UND_COUNT,
     .offset = offsetof(chain_schedule, steps),
     .bounds = UND_POSITIVE,
     .max = MAX_STEPS,
     .help = "T; by default 1000, or the length of a listed schedule"},
    {.key = "schedule",
     .type = UND_ANY,
     .offset = offsetof(chain_schedule, schedule),
     .help = "erase, released, linear, cosine, geometric, learned or a list of beta; by default "
             "linear if beta_min or beta_max is given, else geometric, or erase for bits"},
    {.key = "beta_min",
     .type = UND_REAL,
     .offset = offsetof(chain_schedule, beta_min),
     .bounds = UND_POSITIVE,
     .max = 1,
     .help = "linear and geometric: the first beta; by default 0.1 / T, and as for beta_1"},
    {.key = "beta_max",
     .type = UND_REAL,
     .offset = offsetof(chain_schedule, beta_max),
     .bounds = UND_POSITIVE,
     .max = 1,
     .help = "linear, geometric and learned: the last beta; by default 20 / T for linear, and "
             "otherwise one at which noise dominates the data"},
    {.key = "beta_1",
     .type = UND_REAL,
     .offset = offsetof(chain_schedule, beta_1),
     .bounds = UND_POSITIVE,
     .max = 1,
     .help = "learned and geometric: the first beta, which is not trained; by default well below "
             "the square of the data's smallest length scale"},
    {.key = "decoder",
     .type = UND_CHOICE,
     .offset = offsetof(chain_schedule, decoder),
     .choices = (const char *const[]){"forward", "model", "discretized", nullptr},
     .help = "the reverse step from 1 to 0; by default forward for a network that outputs a "
             "reverse kernel, otherwise discretized for quantized data, else model"},
    {},
};

static const und_param name_params[] = {
    {.key = "schedule", .type = UND_CHOICE, .choices = schedule_names, .help = "its name"},
    {},
};

static const und_param list_params[] = {
    {.key = "schedule", .type = UND_REALS, .bounds = UND_POSITIVE, .max = 1, .help = "each beta"},
    {},
};

static bool read_schedule(chain_schedule *self, const und_setup *setup, int *kind, und_array *list)
{
    const und_node *wrapper_map = und_node_with(setup->arena, nullptr, "schedule", self->schedule);
    if (self->schedule->kind != UND_LIST)
        return und_params_read(name_params, wrapper_map, "the chain", kind, setup->arena,
                               setup->error);
    *kind = LISTED;
    if (!und_params_read(list_params, wrapper_map, "the chain", list, setup->arena, setup->error))
        return false;
    if (list->rank != 1 || !list->count)
        return und_refuse(
            setup, "schedule",
            "schedule has rank %zu; list one beta for each step, such as [0.1, 0.5, 1]",
            list->rank);
    if (self->steps != UND_UNSET && self->steps != list->count)
        return und_refuse(setup, "steps", "the schedule lists %zu steps, not %zu; remove `steps`",
                          list->count, self->steps);
    self->steps = list->count;
    return true;
}

static bool check_keys(const chain_schedule *self, int kind, const und_setup *setup)
{
    const bool is_geometric = kind == GEOMETRIC || kind == LEARNED;
    const char *unused_key = nullptr;
    double unused_value = NAN;
    if (!isnan(self->beta_1) && !is_geometric) {
        unused_key = "beta_1";
        unused_value = self->beta_1;
    }
    if (!isnan(self->beta_min) && kind != LINEAR && kind != GEOMETRIC) {
        unused_key = "beta_min";
        unused_value = self->beta_min;
    }
    if (!isnan(self->beta_max) && kind != LINEAR && !is_geometric) {
        unused_key = "beta_max";
        unused_value = self->beta_max;
    }
    if (unused_key)
        return und_refuse(
            setup, unused_key,
            "the %s schedule takes no %s (set to %g); remove it, or change `schedule`",
            kind == LISTED ? "listed" : schedule_names[kind], unused_key, unused_value);
    return isnan(self->beta_1) || isnan(self->beta_min) ||
           und_refuse(setup, "beta_1",
                      "beta_1 = %g and beta_min = %g both set the first beta; remove one",
                      self->beta_1, self->beta_min);
}

static double get_first_beta(const chain_schedule *self)
{
    return isnan(self->beta_1) ? self->beta_min : self->beta_1;
}

static double compute_cosine_alpha_bar(double fraction)
{
    return pow(cos((fraction + cosine_offset) / (1 + cosine_offset) * M_PI_2), 2);
}

static double compute_beta(const chain_schedule *self, int kind, double t)
{
    const double steps = (double)self->steps;
    const double fraction = steps > 1 ? (t - 1) / (steps - 1) : 0;
    switch (kind) {
    case ERASE:
        return 1 / (steps - t + 1);
    case RELEASED:
        return 1 / (steps + (2 - steps) * fraction);
    case LINEAR:
        return (1 - fraction) * self->beta_min + fraction * self->beta_max;
    case COSINE:
        return fmin(1 - compute_cosine_alpha_bar(t / steps) /
                            compute_cosine_alpha_bar((t - 1) / steps),
                    max_beta);
    default:
        return pow(get_first_beta(self), 1 - fraction) * pow(self->beta_max, fraction);
    }
}

/* The last beta of the geometric schedule that ends at this alpha-bar. */
static double solve_last_beta(chain_schedule candidate, double alpha_bar)
{
    double low = get_first_beta(&candidate);
    double high = 1;
    for (int i = 0; i < BISECTION_COUNT; i++) {
        candidate.beta_max = sqrt(low * high);
        double product = 1;
        for (size_t t = candidate.steps; t > 0 && product > alpha_bar; t--)
            product *= 1 - compute_beta(&candidate, GEOMETRIC, (double)t);
        *(product > alpha_bar ? &low : &high) = candidate.beta_max;
    }
    return high;
}

static bool resolve_beta_range(chain_schedule *self, int kind, chain_defaults defaults,
                               const und_setup *setup)
{
    if (kind == LINEAR) {
        if (isnan(self->beta_min))
            self->beta_min = scaled_beta_min / (double)self->steps;
        if (isnan(self->beta_max))
            self->beta_max = fmin(scaled_beta_max / (double)self->steps, max_beta);
    } else if (kind == GEOMETRIC || kind == LEARNED) {
        if (isnan(get_first_beta(self)))
            self->beta_1 = defaults.first_beta;
        if (isnan(self->beta_max))
            self->beta_max = solve_last_beta(*self, defaults.last_alpha_bar);
    }
    return !(get_first_beta(self) > self->beta_max) ||
           und_refuse(setup, "beta_max", "the first beta (%g) exceeds beta_max (%g); change one",
                      get_first_beta(self), self->beta_max);
}

static const char *get_default_schedule(const chain_schedule *self, chain_defaults defaults)
{
    if (!isnan(self->beta_1))
        return schedule_names[GEOMETRIC];
    return isnan(self->beta_min) && isnan(self->beta_max) ? defaults.schedule
                                                          : schedule_names[LINEAR];
}

bool create_chain(chain_schedule *self, chain_defaults defaults, const und_setup *setup,
                  und_process *process)
{
    int kind;
    und_array list = {};
    if (!self->schedule)
        self->schedule = und_node_text(setup->arena, get_default_schedule(self, defaults));
    if (!read_schedule(self, setup, &kind, &list) || !check_keys(self, kind, setup))
        return false;
    if (kind == LEARNED && und_is_categorical(process))
        return und_refuse(setup, "schedule",
                          "schedule = learned needs reparameterization gradients, and bits are not "
                          "differentiable in beta; use `schedule: erase`");
    if (self->decoder != UND_NO_CHOICE)
        process->decoder = UND_FORWARD_DECODER + self->decoder;
    if (process->decoder == UND_DISCRETIZED_DECODER &&
        (und_is_categorical(process) || setup->data->quantum == 0))
        return und_refuse(setup, "decoder",
                          "decoder = discretized requires a Gaussian chain on images or "
                          "dequantized data; use `decoder: model`");
    if (self->steps == UND_UNSET)
        self->steps = DEFAULT_STEPS;
    if (!resolve_beta_range(self, kind, defaults, setup))
        return false;

    double *beta = und_alloc(setup->arena, self->steps + 1, sizeof *beta);
    for (size_t t = 1; t <= self->steps; t++) {
        beta[t] = list.values ? list.values[t - 1] : compute_beta(self, kind, (double)t);
        if (beta[t] >= 1 && t < self->steps)
            return und_refuse(setup, "schedule",
                              "beta is 1 at step %zu, which leaves no signal for later steps; "
                              "end the schedule there",
                              t);
    }
    process->steps = self->steps;
    process->beta = beta;
    process->learns_beta = kind == LEARNED;
    und_chain_compound(process, und_alloc(setup->arena, self->steps + 1, sizeof(und_marginal)));
    return true;
}
