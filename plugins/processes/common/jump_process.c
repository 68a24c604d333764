#include "processes/common/jump_process.h"

#include <undiffuse/categorical.h>

#include <math.h>

enum { LINEAR, COSINE };
/* An exact integrator needs steps only to record its states, and a pilot adds more for the others.
 */
enum { DEFAULT_STEP_COUNT = 16 };

static void compute_linear_schedule(const void *, double t, und_instant *at)
{
    at->alpha = 1 - t;
    at->sigma = t;
    at->alpha_rate = -1;
}

/* alpha = 1 - sin(pi t / 2), written without cancellation near t = 1. */
static void compute_cosine_schedule(const void *, double t, und_instant *at)
{
    const double half_angle_sine = sin(M_PI_4 * (1 - t));
    at->sigma = sin(M_PI_2 * t);
    at->alpha = t < 0.5 ? 1 - at->sigma : 2 * half_angle_sine * half_angle_sine;
    at->alpha_rate = -M_PI_2 * sin(M_PI_2 * (1 - t));
}

bool create_jump_process(const jump_process *self, bool has_mask_symbol, const und_setup *setup,
                         und_process *process)
{
    const size_t symbol_count = und_data_get_symbol_count(setup->data);
    if (symbol_count < 2)
        return und_refuse(setup, nullptr,
                          "process = %s needs categorical data with at least 2 symbols, but this "
                          "data has %zu; use markov_chain, sequences, potts or text data, or set "
                          "`symbols` for file data",
                          und_node_type(setup->node), symbol_count);
    if (symbol_count > UND_MAX_SYMBOLS || setup->data->dim > UND_MAX_SEQUENCE_LENGTH)
        return und_refuse(setup, nullptr,
                          "the data has %zu symbols and length %zu, but process = %s supports at "
                          "most %d symbols and length %d",
                          symbol_count, setup->data->dim, und_node_type(setup->node),
                          UND_MAX_SYMBOLS, UND_MAX_SEQUENCE_LENGTH);
    process->properties = (und_process_properties){.state_space = UND_CATEGORICAL_STATE,
                                                   .time_domain = UND_CONTINUOUS_TIME,
                                                   .noise_type = UND_JUMP_NOISE,
                                                   .symbol_count = symbol_count,
                                                   .has_mask_symbol = has_mask_symbol};
    process->at = self->schedule == LINEAR ? compute_linear_schedule : compute_cosine_schedule;
    process->t_max = 1;
    process->default_integrator = "first_hitting";
    process->default_steps = DEFAULT_STEP_COUNT;
    process->base_rate = has_mask_symbol ? 0 : 1 - 1 / (double)symbol_count;
    process->sample_marginal = und_categorical_sample_marginal;
    process->sample_prior = und_categorical_sample_prior;
    return true;
}

const und_param jump_process_params[] = {
    {.key = "schedule",
     .type = UND_CHOICE,
     .offset = offsetof(jump_process, schedule),
     .fallback = "linear",
     .choices = (const char *const[]){"linear", "cosine", nullptr},
     .help = "the probability alpha that a symbol is intact at t in [0, 1]: 1 - t, or "
             "1 - sin(pi t / 2)"},
    {},
};
