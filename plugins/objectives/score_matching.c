/* Denoising score matching (Vincent 2011). With L = sigma / alpha, the denoiser's error is L times
 * the noise's, and the weightings are:
 *
 *   balanced    the error of the standardized velocity, whose target has unit variance throughout
 *   likelihood  the part of the variational bound that depends on the network: the integral of the
 *               noise's squared error over log L (Song et al. 2021), or its sum over a chain
 *   simple      the noise's squared error at uniform times (Ho et al. 2020) */
#include "objectives/common/denoising_loss.h"
#include "objectives/common/noise_pairing.h"

#include <undiffuse/plugin.h>

#include <math.h>

enum { BALANCED, LIKELIHOOD, SIMPLE };

typedef struct score_matching {
    int weighting, noise;
} score_matching;

/* Noise below the quantization step is mostly unpredictable, and its gradients would dominate, so
 * those levels are sampled this many times more sparsely. */
static constexpr double low_noise_thinning = 6;

static double compute_snr(const und_instant *at)
{
    return pow(at->alpha / at->sigma, 2);
}

/* Spaces the times uniformly in asinh(cutoff_level / L): uniformly in log L up to cutoff_level, and
 * increasingly sparsely above it, where little remains to learn. Each weight is set to the length
 * of log L that all the times would cover at the local density. Levels below quantization_level are
 * sampled more sparsely and contribute less. */
static void distribute_noise_levels(denoising_loss *self, double cutoff_level,
                                    double quantization_level, const und_setup *setup)
{
    const und_network_settings *settings = setup->model->network->settings;
    const double min_level_coordinate = asinh(cutoff_level / settings->min_level),
                 max_level_coordinate = asinh(cutoff_level / settings->max_level);
    const double thinning_start = fmax(
        asinh(cutoff_level / fmax(quantization_level, settings->min_level)), max_level_coordinate);
    const double span = thinning_start - max_level_coordinate +
                        (min_level_coordinate - thinning_start) / low_noise_thinning;
    for (size_t i = 0; i < self->count && !setup->rehearsal; i++) {
        const double coordinate = max_level_coordinate + span * (1 - (i + 0.5) / self->count);
        const double level =
            cutoff_level /
            sinh(coordinate > thinning_start
                     ? thinning_start + (coordinate - thinning_start) * low_noise_thinning
                     : coordinate);
        self->times[i].at =
            und_process_at(setup->process, und_process_time_at_level(setup->process, level));
        self->times[i].weight = span * hypot(1, level / cutoff_level);
    }
}

/* The bound improves little at levels above the standard deviation of one coordinate, but the
 * structure of samples forms at levels up to the data's largest scale. */
static double get_cutoff_level(int weighting, const und_network *network, const und_data *data)
{
    double cutoff_level = weighting == LIKELIHOOD ? 0 : data->largest_scale;
    for (size_t i = 0; i < network->dim; i++)
        cutoff_level = fmax(cutoff_level, network->std[i]);
    return cutoff_level;
}

/* The first step's term is that of a decoder whose variance is the noise variance. */
static double compute_chain_bound_weight(const denoising_loss *self, size_t index)
{
    double snr = compute_snr(&self->times[index].at);
    return self->count * (index ? compute_snr(&self->times[index - 1].at) - snr : snr) / 2;
}

static bool prepare_score_matching(void *fields, const und_setup *setup, und_objective *objective)
{
    const score_matching *settings = fields;
    const bool is_chain = und_is_chain(setup->process);
    const double dim = (double)setup->data->dim;
    denoising_loss *self = create_denoising_loss(setup, objective);
    const und_data *data = setup->data;
    const bool should_thin = settings->weighting == BALANCED && data->dequantized;
    if (!is_chain && settings->weighting != SIMPLE)
        distribute_noise_levels(self,
                                get_cutoff_level(settings->weighting, setup->model->network, data),
                                should_thin ? und_data_get_min_quantization_step(data) : 0, setup);

    const bool is_likelihood = settings->weighting == LIKELIHOOD;
    for (size_t i = 0; i < self->count; i++) {
        training_time *time = &self->times[i];
        double snr = compute_snr(&time->at);
        if (is_likelihood)
            time->weight = is_chain ? compute_chain_bound_weight(self, i) : time->weight * snr;
        else
            time->weight = snr / dim;
        time->relative_weight = settings->weighting == BALANCED ? 1 / dim : 0;
    }
    objective->units = is_likelihood ? "nats" : "1";
    objective->long_name = "score-matching loss";
    return true;
}

static bool create_score_matching(void *fields, const und_setup *setup, und_objective *objective)
{
    score_matching *self = fields;
    if (setup->process->learns_beta)
        return und_refuse(
            setup, nullptr,
            "objective score_matching needs a fixed schedule, but the process's is learned; change "
            "`schedule`, or train a reverse kernel with `objective: bound`");
    objective->output_kind = UND_DENOISER_OUTPUT;
    objective->prepare = prepare_score_matching;
    return resolve_noise_pairing(&self->noise, setup, objective);
}

static const und_param score_matching_params[] = {
    {.key = "weighting",
     .type = UND_CHOICE,
     .offset = offsetof(score_matching, weighting),
     .fallback = "balanced",
     .choices = (const char *const[]){"balanced", "likelihood", "simple", nullptr},
     .help = "weight all noise levels equally (balanced), as in the variational bound "
             "(likelihood), or use the unweighted noise error at uniform times (simple)"},
    {.key = "noise",
     .type = UND_INCLUDE,
     .offset = offsetof(score_matching, noise),
     .table = noise_pairing_params},
    {},
};

const und_plugin undiffuse_plugin = {
    .abi_version = UND_ABI_VERSION,
    .kind = UND_OBJECTIVE,
    .name = "score_matching",
    .summary = "denoising score matching (Vincent 2011)",
    .params = score_matching_params,
    .size = sizeof(score_matching),
    .create.objective = create_score_matching,
};
