/* The parameterization of a pretrained network, which has no preconditioning. Below the first
 * step's noise level the score is held constant, so the model can be evaluated at sigma = 0. */
#include "lib/nn/parameterizations/parameterization.h"

#include <math.h>
#include <undiffuse/image_layers.h>
#include <undiffuse/pretrained.h>

/* More images per pass amortize the transform of the filters; fewer stay in the cache. */
enum { PIXELS_PER_PASS = 8192 };
enum { FINE_TUNING_BATCH_SIZE = 16 };
static constexpr double fine_tuning_learning_rate = 2e-5;
/* Accepts a schedule that was rounded to float32. */
static constexpr double beta_tolerance = 1e-5;
static constexpr double variance_tolerance = 1e-9;

typedef struct pretrained {
    und_pretrained_schedule schedule;
    double *levels; /* [step_count]: sigma / alpha, increasing */
    und_network_settings settings;
    und_parameterization head;
} pretrained;

/* Interpolates linearly in log(level), and clamps to the schedule's range. */
static double find_step_index(const pretrained *self, double level)
{
    size_t low = 0, high = self->schedule.step_count - 1;
    if (level <= self->levels[low] || level >= self->levels[high])
        return (double)(level <= self->levels[low] ? low : high);
    while (high - low > 1) {
        const size_t middle = (low + high) / 2;
        *(self->levels[middle] <= level ? &low : &high) = middle;
    }
    return (double)low +
           log(level / self->levels[low]) / log(self->levels[high] / self->levels[low]);
}

/* The coefficients of state * x + output * F, where F is the backbone's output. */
typedef struct coefficients {
    double state, output;
} coefficients;

static coefficients get_noise_coefficients(und_pretrained_output output, double level)
{
    const double alpha = 1 / sqrt(1 + level * level), sigma = level * alpha;
    if (output == UND_PRETRAINED_CLEAN)
        return (coefficients){1 / sigma, -1 / level};
    return output == UND_PRETRAINED_V ? (coefficients){sigma, alpha} : (coefficients){0, 1};
}

static und_denoiser_pass forward_pretrained(const und_network *network, const und_tile *tile,
                                            const float *weights, const und_query *query,
                                            bool differentiable)
{
    const pretrained *self = network->head->self;
    const size_t size = network->dim * tile->width;
    const und_denoiser_pass denoiser = {
        .pass = und_pass_new(network, tile, weights, differentiable),
        .prediction = query->out,
        .input_scale = und_scratch(tile, network->dim),
        .skip_scale = und_scratch(tile, network->dim),
        .output_scale = und_scratch(tile, network->dim),
    };
    for (size_t lane = 0; lane < tile->width; lane++) {
        const double alpha = tile->alpha[lane], sigma = tile->sigma[lane];
        const double level = fmax(sigma / alpha, self->levels[0]);
        denoiser.pass.phase[lane] =
            (float)(und_is_chain(network->process) ? fmax(tile->t[lane] - 1, 0)
                                                   : find_step_index(self, level));
        /* score = -noise / (alpha level), and D = (x + sigma^2 score) / alpha. */
        const double clean_weight = query->clean_weight[lane] / alpha;
        const double noise_weight =
            -(query->score_weight[lane] + clean_weight * sigma * sigma) / (alpha * level);
        const coefficients noise = get_noise_coefficients(self->schedule.output, level);
        for (size_t i = lane; i < size; i += tile->width) {
            denoiser.pass.state[i] = (float)query->x[i];
            denoiser.input_scale[i] = 1;
            denoiser.skip_scale[i] = clean_weight + noise_weight * noise.state;
            denoiser.output_scale[i] = noise_weight * noise.output;
        }
    }
    const float *output = und_pass_forward(&denoiser.pass);
    for (size_t i = 0; i < size; i++)
        query->out[i] =
            fma(denoiser.skip_scale[i], query->x[i], denoiser.output_scale[i] * output[i]);
    return denoiser;
}

static void copy_lanes(const und_tile *part, const double *from, size_t from_width, double *to,
                       size_t to_width)
{
    for (size_t row = 0; row < part->dim; row++)
        for (size_t lane = 0; lane < part->width; lane++)
            to[row * to_width + lane] = from[row * from_width + lane];
}

static void evaluate_lanes(const und_network *network, const und_tile *tile, const und_query *query,
                           size_t first, size_t count)
{
    und_tile part = *tile;
    part.width = part.count = count;
    part.t += first;
    part.alpha += first;
    part.sigma += first;
    double *input = und_scratch(&part, part.dim), *output = und_scratch(&part, part.dim);
    copy_lanes(&part, query->x + first, tile->width, input, count);
    const und_query part_query = {.x = input,
                                  .clean_weight = query->clean_weight + first,
                                  .score_weight = query->score_weight + first,
                                  .out = output};
    const size_t probe_count = query->pullback ? query->probes : 0;
    const und_denoiser_pass denoiser =
        forward_pretrained(network, &part, network->weights, &part_query, probe_count > 0);
    copy_lanes(&part, output, count, query->out + first, tile->width);
    for (size_t probe = 0; probe < probe_count; probe++) {
        const size_t offset = probe * tile->dim * tile->width + first;
        copy_lanes(&part, query->cotangent + offset, tile->width, input, count);
        und_denoiser_backward(&denoiser, input, nullptr, output);
        copy_lanes(&part, output, count, query->pullback + offset, tile->width);
    }
}

/* Padding lanes are set to zero instead of being computed. */
static void evaluate_pretrained(const void *self, const und_tile *tile, const und_query *query)
{
    const und_network *network = self;
    const size_t pass_width = network->head->evaluation_width;
    und_fill(tile->dim * tile->width, 0, query->out);
    if (query->pullback)
        und_fill(query->probes * tile->dim * tile->width, 0, query->pullback);
    for (size_t first = 0; first < tile->count; first += pass_width) {
        const und_mark mark = und_arena_mark(tile->scratch);
        evaluate_lanes(network, tile, query, first, und_smaller(tile->count - first, pass_width));
        und_arena_rewind(tile->scratch, mark);
    }
}

static bool check_chain(und_pretrained_schedule schedule, const und_setup *setup)
{
    const und_process *process = setup->process;
    if (process->learns_beta)
        return und_refuse(setup, nullptr,
                          "a pretrained network cannot use `schedule: learned`; remove `process`");
    if (process->steps != schedule.step_count)
        return und_refuse(setup, nullptr,
                          "the process has steps = %zu, but the network's scheduler has %zu; "
                          "remove `process`, and set `steps` in the stage to take fewer",
                          process->steps, schedule.step_count);
    for (size_t step = 1; step <= process->steps; step++)
        if (fabs(process->beta[step] / schedule.beta[step - 1] - 1) > beta_tolerance)
            return und_refuse(setup, nullptr,
                              "the process has beta = %g at step %zu, but the network's scheduler "
                              "has %g; remove `process`",
                              process->beta[step], step, schedule.beta[step - 1]);
    return true;
}

static bool check_process(const pretrained *self, const und_setup *setup)
{
    const und_process *process = setup->process;
    const double max_level_ratio = 1.1;
    if (und_is_gaussian_chain(process))
        return check_chain(self->schedule, setup);
    bool preserves_variance = und_has_gaussian_marginals(process);
    und_instant at = {};
    for (int i = 1; preserves_variance && i <= UND_LANES; i++) {
        at = und_process_at(process, process->t_max * i / UND_LANES);
        preserves_variance =
            fabs(at.alpha * at.alpha + at.sigma * at.sigma - 1) < variance_tolerance;
    }
    if (!preserves_variance)
        return und_refuse(setup, nullptr,
                          "the process does not have alpha^2 + sigma^2 = 1, as the network's "
                          "scheduler does; remove `process`");
    const double last_level = self->levels[self->schedule.step_count - 1];
    return fabs(log(und_noise_level(&at) / last_level)) < log(max_level_ratio) ||
           und_refuse(setup, nullptr,
                      "the process ends at the noise level sigma / alpha = %g, but the network's "
                      "scheduler ends at %g; remove `process`",
                      und_noise_level(&at), last_level);
}

und_network *und_pretrained_network_new(und_pretrained_schedule schedule, const und_setup *setup,
                                        und_model *model)
{
    pretrained *self = und_alloc(setup->arena, 1, sizeof *self);
    self->schedule = schedule;
    self->levels = und_alloc(setup->arena, schedule.step_count, sizeof *self->levels);
    double log_alpha_bar = 0;
    for (size_t i = 0; i < schedule.step_count; i++) {
        log_alpha_bar += log1p(-schedule.beta[i]);
        self->levels[i] = sqrt(expm1(-log_alpha_bar));
    }
    if (!check_process(self, setup))
        return nullptr;
    const und_instant last = und_process_at(setup->process, setup->process->t_max);
    /* Output 0 is a denoiser, and UND_TIME_BUMPS adds no time features. */
    self->settings = (und_network_settings){.time = UND_TIME_BUMPS,
                                            .classes = UND_UNSET,
                                            .min_level = self->levels[0],
                                            .max_level = und_noise_level(&last)};
    und_network *network = und_image_network_new(&self->settings, setup, model);
    if (!network)
        return nullptr;
    const size_t pixel_count = setup->data->image.rows * setup->data->image.columns;
    self->head = *network->head;
    self->head.self = self;
    self->head.forward_denoiser = forward_pretrained;
    self->head.evaluation_width =
        und_smaller(und_larger(PIXELS_PER_PASS / pixel_count, 1), UND_LANES);
    network->head = &self->head;
    network->batch = FINE_TUNING_BATCH_SIZE;
    network->learning_rate = fine_tuning_learning_rate;
    model->evaluate = evaluate_pretrained;
    model->needs_signal = true;
    /* An unused input that aligns the later layers to cache lines in a pass of any width. */
    und_add_layer(network, (und_layer){.rows = UND_LANES - (network->dim + 1) % UND_LANES});
    return network;
}
