/* Simulates a categorical reverse process jump by jump, so that it is exact given the model.
 *
 * With a mask symbol, it reveals the sites in the order of their clocks, with one evaluation each
 * (Zheng et al. 2025). Otherwise it thins a Poisson process: site i is resampled from m_i at the
 * rate beta pi(x) / m_i(x), which is at most 1 per unit of logit(alpha). */
#include <undiffuse/jump.h>
#include <undiffuse/plugin.h>

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* logit(alpha) is unbounded, so one ancestral step covers each end: alpha below the first value,
 * and sigma below the second, both divided by dim. The errors are quadratic and linear in them. */
static constexpr double signal_cutoff = 1e-3;
static constexpr double noise_cutoff = 1e-5;

typedef struct pending_site {
    double threshold;
    uint32_t index;
} pending_site;

static int compare_pending_sites(const void *a, const void *b)
{
    const pending_site *first = a, *second = b;
    const int order =
        (first->threshold < second->threshold) - (first->threshold > second->threshold);
    return order ? order : (first->index > second->index) - (first->index < second->index);
}

/* Each lane's masked sites, latest time first. */
typedef struct site_queues {
    pending_site *sites; /* [width][dim] */
    size_t *counts;      /* [width] */
} site_queues;

static void push_site(const und_step *step, site_queues queues, und_site site)
{
    const und_tile *tile = step->tile;
    queues.sites[site.lane * tile->dim + queues.counts[site.lane]++] = (pending_site){
        und_jump_get_clocks(step).threshold[site.index * tile->width + site.lane], site.index};
}

/* A clock's uniform below 0 encodes a symbol that was chosen before it was due. */
static double encode_chosen_symbol(double symbol)
{
    return -1 - symbol;
}

/* Chooses the symbol of each lane's next site, at that site's time. `ahead` is the state with all
 * symbols chosen so far. */
static void run_round(und_step *step, site_queues queues, size_t round, double *ahead)
{
    und_tile *tile = step->tile;
    const und_process *process = step->dynamics->process;
    const und_mark mark = und_arena_mark(tile->scratch);
    und_site *sites = und_take(tile->scratch, tile->width, sizeof *sites);
    size_t count = 0;
    und_tile_set_time(tile, step->from);
    tile->shared_time = false;
    for (uint32_t lane = 0; lane < tile->width; lane++) {
        if (round >= queues.counts[lane])
            continue;
        const pending_site site = queues.sites[lane * tile->dim + round];
        const und_instant at = und_categorical_find_instant(
            process, site.threshold * (step->from - step->index)->sigma);
        tile->t[lane] = at.t;
        tile->alpha[lane] = at.alpha;
        tile->sigma[lane] = at.sigma;
        sites[count++] = (und_site){site.index, lane};
    }
    const float *mu = und_jump_predict_sites(step, ahead, count, sites);
    double *uniform = und_jump_get_clocks(step).uniform;
    for (size_t j = 0; j < count; j++, mu += und_process_get_symbol_count(process)) {
        const size_t offset = sites[j].index * tile->width + sites[j].lane;
        ahead[offset] = (double)und_jump_choose_symbol(step, sites[j], mu, 1, uniform[offset]);
        uniform[offset] = encode_chosen_symbol(ahead[offset]);
    }
    und_arena_rewind(tile->scratch, mark);
}

/* A model without predict_sites evaluates all lanes in every round. Lanes with fewer due sites then
 * work ahead, so that a run needs only `dim` rounds, however many times it records. */
static void reveal_in_order(und_step *step)
{
    const und_tile *tile = step->tile;
    const double mask = (double)und_process_get_symbol_count(step->dynamics->process);
    const double *uniform = und_jump_get_clocks(step).uniform;
    const bool works_ahead =
        !step->dynamics->model->predict_sites && step->from[step->count - step->index].sigma == 0;
    const site_queues queues = {
        und_take(tile->scratch, tile->width * tile->dim, sizeof(pending_site)),
        und_alloc(tile->scratch, tile->width, sizeof(size_t))};
    double *ahead = und_copy(tile->scratch, step->x, tile->dim * tile->width, sizeof *ahead);
    und_site *due;
    const size_t due_count =
        und_jump_advance_clocks(step, step->to->sigma / step->from->sigma, &due);
    size_t round_count = 0;
    for (size_t j = 0; j < due_count; j++)
        if (uniform[due[j].index * tile->width + due[j].lane] > 0) {
            push_site(step, queues, due[j]);
            round_count = und_larger(round_count, queues.counts[due[j].lane]);
        }
    for (uint32_t lane = 0; lane < tile->width; lane++) {
        queues.counts[lane] = works_ahead ? 0 : queues.counts[lane];
        for (uint32_t index = 0; works_ahead && index < tile->dim; index++) {
            const size_t offset = index * tile->width + lane;
            if (ahead[offset] == mask && uniform[offset] < 0)
                ahead[offset] = encode_chosen_symbol(uniform[offset]);
            else if (ahead[offset] == mask)
                push_site(step, queues, (und_site){index, lane});
        }
        qsort(queues.sites + lane * tile->dim, queues.counts[lane], sizeof(pending_site),
              compare_pending_sites);
    }
    for (size_t round = 0; round < round_count; round++)
        run_round(step, queues, round, ahead);
    for (size_t j = 0; j < due_count; j++) {
        und_jump_set_symbol(step, due[j], (size_t)ahead[due[j].index * tile->width + due[j].lane]);
        step->evaluations[due[j].lane]++;
    }
}

enum { GAP, SITE, ACCEPTANCE, SYMBOL, UNIFORM_COUNT };

/* Moves each lane's logit(alpha) to its next candidate jump, and applies the jump if it is
 * accepted. Returns false once all lanes have passed `end`. */
static bool try_next_jumps(und_step *step, double *logit, double end)
{
    und_tile *tile = step->tile;
    const und_process *process = step->dynamics->process;
    const size_t symbol_count = und_process_get_symbol_count(process), width = tile->width;
    double *u = und_scratch(tile, UNIFORM_COUNT);
    und_site *sites = und_take(tile->scratch, width, sizeof *sites);
    float *m = und_take(tile->scratch, symbol_count, sizeof *m);
    size_t count = 0;
    und_draw_precise_uniforms(tile, UND_DRAW_JUMP_INTEGRATOR, UNIFORM_COUNT, u);
    for (uint32_t lane = 0; lane < width; lane++) {
        if (logit[lane] < end)
            logit[lane] -= log(u[GAP * width + lane]) / (double)tile->dim;
        if (logit[lane] >= end)
            continue;
        const und_instant at = und_categorical_find_instant(process, 1 / (1 + exp(logit[lane])));
        tile->t[lane] = at.t;
        tile->alpha[lane] = at.alpha;
        tile->sigma[lane] = at.sigma;
        sites[count++] = (und_site){(uint32_t)(u[SITE * width + lane] * (double)tile->dim), lane};
    }
    const float *mu = und_jump_predict_sites(step, step->x, count, sites);
    for (size_t j = 0; j < count; j++, mu += symbol_count) {
        const size_t lane = sites[j].lane;
        const size_t x = (size_t)step->x[sites[j].index * width + lane];
        const double alpha = tile->alpha[lane], sigma = tile->sigma[lane];
        const double noise = sigma * und_categorical_get_stationary(process, x);
        step->evaluations[lane]++;
        if (u[ACCEPTANCE * width + lane] * (alpha * mu[x] + noise) >= noise)
            continue;
        for (size_t k = 0; k < symbol_count; k++)
            m[k] = (float)(alpha * mu[k] + sigma * und_categorical_get_stationary(process, k));
        und_jump_set_symbol(step, sites[j],
                            und_select_symbol(symbol_count, m, 1, u[SYMBOL * width + lane]));
    }
    return count;
}

static void thin_jumps(und_step *step, const und_instant *from, const und_instant *to)
{
    und_tile *tile = step->tile;
    const und_noise_key key = tile->noise.key;
    double *logit = und_scratch(tile, 1);
    und_fill(tile->width, log(from->alpha / from->sigma), logit);
    und_tile_set_time(tile, from);
    tile->shared_time = false;
    bool is_running = true;
    for (uint32_t round = 0; is_running; round++) {
        const und_mark mark = und_arena_mark(tile->scratch);
        tile->noise.key = und_noise_key_fork(key, "jump", round);
        is_running = try_next_jumps(step, logit, log(to->alpha / to->sigma));
        und_arena_rewind(tile->scratch, mark);
    }
    tile->noise.key = key;
}

static und_instant clamp_to_step(const und_step *step, double sigma)
{
    return sigma >= step->from->sigma ? *step->from
           : sigma <= step->to->sigma
               ? *step->to
               : und_categorical_find_instant(step->dynamics->process, sigma);
}

static void resample_in_order(und_step *step)
{
    und_tile *tile = step->tile;
    const und_instant first = clamp_to_step(step, 1 - signal_cutoff / (double)tile->dim);
    const und_instant last = clamp_to_step(step, noise_cutoff / (double)tile->dim);
    const und_noise_key key = tile->noise.key;
    if (step->from->t > first.t)
        und_jump_step_ancestral(step, step->from, &first);
    if (first.t > last.t)
        thin_jumps(step, &first, &last);
    tile->noise.key = und_noise_key_fork(key, "last step", 0);
    if (last.t > step->to->t)
        und_jump_step_ancestral(step, &last, step->to);
    tile->noise.key = key;
}

static bool step_first_hitting(const void *, und_step *step)
{
    if (!step->dynamics->reverse)
        und_jump_step_forward(step);
    else if (und_has_mask_symbol(step->dynamics->process))
        reveal_in_order(step);
    else
        resample_in_order(step);
    return true;
}

static bool create_first_hitting(void *, const und_setup *setup, und_integrator *integrator)
{
    if (!und_jump_init_integrator(setup, integrator))
        return false;
    integrator->step = step_first_hitting;
    integrator->weak_order = INFINITY;
    return true;
}

const und_plugin undiffuse_plugin = {
    .abi_version = UND_ABI_VERSION,
    .kind = UND_INTEGRATOR,
    .name = "first_hitting",
    .summary = "categorical jumps one at a time, which is exact given the model",
    .create.integrator = create_first_hitting,
};
