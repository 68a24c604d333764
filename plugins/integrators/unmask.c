/* Reveals masked sites in rounds of one model evaluation, in an order that may depend on the
 * model's predictions. Each time step ends with the fraction of masks that the schedule prescribes.
 *
 * With one site in each round, every order except `confidence` samples the model's distribution.
 * `confidence` ranks the sites by the probability of the symbols sampled for them (Chang et al.
 * 2022), which favors probable symbols. */
#include <undiffuse/jump.h>
#include <undiffuse/plugin.h>
#include <undiffuse/vector_math.h>

#include <stdlib.h>

enum { RANDOM, CONFIDENCE, ENTROPY, MARGIN, PROBABILITY, LEFT_TO_RIGHT };

typedef struct unmask {
    int order;
    size_t per_step;
    double entropy_bound;
    size_t initial_count_row; /* of the history */
} unmask;

typedef struct candidate {
    double priority, tie_breaker;
    uint32_t index;
} candidate;

/* One round's evaluation. Arrays are nullptr where the order does not need them. */
typedef struct predictions {
    const float *mu;       /* [dim][K][width] */
    const double *uniform; /* [dim][width]: selects each site's symbol */
    double *priority;      /* [dim][width] */
    double *entropy;       /* [dim][width] */
} predictions;

/* The higher priority first. */
static int compare_candidates(const void *a, const void *b)
{
    const candidate *first = a, *second = b;
    if (first->priority != second->priority)
        return first->priority > second->priority ? -1 : 1;
    if (first->tie_breaker != second->tie_breaker)
        return first->tie_breaker > second->tie_breaker ? -1 : 1;
    return (first->index > second->index) - (first->index < second->index);
}

UND_VECTORISED static void compute_entropies(size_t symbol_count, size_t width, const float *mu,
                                             double *entropy)
{
    und_fill(width, 0, entropy);
    for (size_t k = 0; k < symbol_count; k++, mu += width)
#pragma omp simd
        for (size_t lane = 0; lane < width; lane++)
            entropy[lane] -= mu[lane] * und_logf(mu[lane] > FLT_MIN ? mu[lane] : FLT_MIN);
}

/* Computes the largest probability, minus the second largest if `subtracts_second`. */
UND_VECTORISED static void compute_largest(size_t symbol_count, size_t width, const float *mu,
                                           bool subtracts_second, double *out)
{
    for (size_t first = 0; first < width; first += UND_LANES) {
        float largest[UND_LANES] = {}, second[UND_LANES] = {};
        for (size_t k = 0; k < symbol_count; k++)
#pragma omp simd
            for (size_t lane = 0; lane < UND_LANES; lane++) {
                const float value = mu[k * width + first + lane];
                const float smaller = value < largest[lane] ? value : largest[lane];
                second[lane] = smaller > second[lane] ? smaller : second[lane];
                largest[lane] = value > largest[lane] ? value : largest[lane];
            }
        for (size_t lane = 0; lane < UND_LANES; lane++)
            out[first + lane] = (double)largest[lane] - (subtracts_second ? second[lane] : 0);
    }
}

static void compute_confidences(size_t symbol_count, size_t width, const float *mu, const double *u,
                                double *out)
{
    for (size_t lane = 0; lane < width; lane++)
        out[lane] =
            u[lane] > 0
                ? mu[und_select_symbol(symbol_count, mu + lane, width, u[lane]) * width + lane]
                : 0;
}

static predictions predict(const unmask *self, und_step *step, uint32_t round)
{
    const und_tile *tile = step->tile;
    const size_t symbol_count = und_process_get_symbol_count(step->dynamics->process);
    const size_t width = tile->width;
    const bool uses_mu = self->order != RANDOM && self->order != LEFT_TO_RIGHT;
    const bool uses_entropy = self->order == ENTROPY || !isnan(self->entropy_bound);
    predictions out = {.uniform = und_jump_get_clocks(step).uniform};
    if (!uses_mu && !uses_entropy)
        return out;
    out.mu = und_jump_predict_symbols(step, step->x);
    out.priority = uses_mu ? und_scratch(tile, tile->dim) : nullptr;
    out.entropy = uses_entropy ? und_scratch(tile, tile->dim) : nullptr;
    if (self->order == CONFIDENCE) {
        double *uniform = und_scratch(tile, tile->dim);
        und_tile round_tile = *tile;
        round_tile.noise.key = und_noise_key_fork(tile->noise.key, "round", round);
        und_draw_precise_uniforms(&round_tile, UND_DRAW_JUMP_INTEGRATOR, tile->dim, uniform);
        for (size_t i = 0; i < tile->dim * width; i++)
            uniform[i] = step->x[i] == (double)symbol_count ? uniform[i] : 0;
        out.uniform = uniform;
    }
    for (size_t row = 0; row < tile->dim * width; row += width) {
        const float *mu = out.mu + row * symbol_count;
        if (uses_entropy)
            compute_entropies(symbol_count, width, mu, out.entropy + row);
        if (self->order == ENTROPY)
            und_scale(width, -1, out.entropy + row, out.priority + row);
        else if (self->order == CONFIDENCE)
            compute_confidences(symbol_count, width, mu, out.uniform + row, out.priority + row);
        else if (uses_mu)
            compute_largest(symbol_count, width, mu, self->order == MARGIN, out.priority + row);
    }
    return out;
}

/* Lists up to `limit` masked sites of one lane in the order of their priority, and returns their
 * number. `candidates` is [dim]. */
static size_t select_sites(const unmask *self, const und_step *step, const predictions *predicted,
                           uint32_t lane, size_t limit, candidate *candidates, und_site *sites)
{
    const size_t width = step->tile->width;
    const double mask = (double)und_process_get_symbol_count(step->dynamics->process);
    const double *threshold = und_jump_get_clocks(step).threshold;
    size_t count = 0;
    for (uint32_t index = 0; index < step->tile->dim; index++) {
        const size_t offset = index * width + lane;
        if (step->x[offset] != mask)
            continue;
        const candidate site = {.priority = predicted->priority ? predicted->priority[offset] : 0,
                                .tie_breaker = self->order == LEFT_TO_RIGHT ? 0 : threshold[offset],
                                .index = index};
        if (limit > 1 || !count)
            candidates[count++] = site;
        else if (compare_candidates(&site, candidates) < 0)
            candidates[0] = site;
    }
    qsort(candidates, count, sizeof *candidates, compare_candidates);
    count = und_smaller(count, limit);
    double entropy_sum = 0, largest_entropy = 0;
    for (size_t j = 0; j < count; j++) {
        sites[j] = (und_site){candidates[j].index, lane};
        if (!predicted->entropy || isnan(self->entropy_bound))
            continue;
        entropy_sum += predicted->entropy[sites[j].index * width + lane];
        largest_entropy = fmax(largest_entropy, predicted->entropy[sites[j].index * width + lane]);
        if (j && entropy_sum - largest_entropy > self->entropy_bound)
            return j;
    }
    return count;
}

/* `excess`[width] is the number of sites that each lane must still reveal in this step. */
static void run_round(const unmask *self, und_step *step, uint32_t round, double *excess)
{
    const und_tile *tile = step->tile;
    const size_t symbol_count = und_process_get_symbol_count(step->dynamics->process);
    const size_t width = tile->width;
    const und_mark mark = und_arena_mark(tile->scratch);
    const predictions predicted = predict(self, step, round);
    candidate *candidates = und_take(tile->scratch, tile->dim, sizeof *candidates);
    und_site *sites = und_take(tile->scratch, tile->dim * width, sizeof *sites);
    const bool follows_steps = self->per_step == UND_UNSET && isnan(self->entropy_bound);
    size_t count = 0;
    for (uint32_t lane = 0; lane < width; lane++) {
        if (excess[lane] <= 0)
            continue;
        const size_t added_count = select_sites(
            self, step, &predicted, lane, follows_steps ? (size_t)excess[lane] : self->per_step,
            candidates, sites + count);
        count += added_count;
        excess[lane] -= (double)added_count;
        step->evaluations[lane]++;
    }
    if (!predicted.mu)
        und_jump_reveal_sites(step, count, sites);
    for (size_t j = 0; predicted.mu && j < count; j++) {
        const size_t row = sites[j].index * width, lane = sites[j].lane;
        und_jump_set_symbol(step, sites[j],
                            und_jump_choose_symbol(step, sites[j],
                                                   predicted.mu + row * symbol_count + lane, width,
                                                   predicted.uniform[row + lane]));
    }
    und_arena_rewind(tile->scratch, mark);
}

/* Sets each lane's time to that at which the schedule has its fraction of masks, so that the result
 * does not depend on the grid. Returns whether any lane has sites left to reveal. */
static bool set_times(und_step *step, const double *excess, const double *target)
{
    und_tile *tile = step->tile;
    const und_mark mark = und_arena_mark(tile->scratch);
    und_instant *instants = und_take(tile->scratch, tile->width, sizeof *instants);
    double previous_count = -1;
    bool is_running = false;
    for (size_t lane = 0; lane < tile->width; lane++) {
        const double mask_count = target[lane] + excess[lane];
        instants[lane] = mask_count == previous_count
                             ? instants[lane - 1]
                             : und_categorical_find_instant(step->dynamics->process,
                                                            mask_count / (double)tile->dim);
        previous_count = mask_count;
        is_running |= excess[lane] > 0;
    }
    und_tile_set_times(tile, instants);
    und_arena_rewind(tile->scratch, mark);
    return is_running;
}

static bool step_unmask(const void *fields, und_step *step)
{
    const unmask *self = fields;
    const und_tile *tile = step->tile;
    const double mask = (double)und_process_get_symbol_count(step->dynamics->process);
    const double fraction = step->to->sigma / (step->from - step->index)->sigma;
    double *initial_count = step->history + self->initial_count_row * tile->width;
    double *excess = und_alloc(tile->scratch, tile->width, sizeof *excess);
    double *target = und_scratch(tile, 1);
    und_site *none;
    und_jump_advance_clocks(step, 1, &none);
    for (size_t row = 0; row < tile->dim * tile->width; row += tile->width)
        for (size_t lane = 0; lane < tile->width; lane++)
            excess[lane] += step->x[row + lane] == mask;
    for (size_t lane = 0; lane < tile->width; lane++) {
        initial_count[lane] = step->index ? initial_count[lane] : excess[lane];
        target[lane] = round(fraction * initial_count[lane]);
        excess[lane] -= target[lane];
    }
    for (uint32_t round = 0; set_times(step, excess, target); round++)
        run_round(self, step, round, excess);
    return true;
}

static bool create_unmask(void *fields, const und_setup *setup, und_integrator *integrator)
{
    unmask *self = fields;
    if (!und_has_mask_symbol(setup->process) || !setup->reverse)
        return und_refuse(setup, nullptr,
                          "integrator = unmask needs a reverse run of `process: masked`; otherwise "
                          "use ancestral");
    if (self->per_step == UND_UNSET && isnan(self->entropy_bound) && !setup->has_explicit_steps)
        self->per_step = 1;
    und_jump_init_integrator(setup, integrator);
    self->initial_count_row = integrator->history_rows++;
    integrator->step = step_unmask;
    integrator->supports_forced_symbols = self->order != CONFIDENCE;
    if (self->per_step != UND_UNSET || !isnan(self->entropy_bound))
        integrator->weak_order = INFINITY; /* the grid only selects the recorded states */
    return true;
}

static const und_param unmask_params[] = {
    {.key = "order",
     .type = UND_CHOICE,
     .offset = offsetof(unmask, order),
     .fallback = "random",
     .choices = (const char *const[]){"random", "confidence", "entropy", "margin", "probability",
                                      "left_to_right", nullptr},
     .help = "which sites come first: any, those whose sampled symbol is most probable, or those "
             "with the lowest entropy, the widest gap between the two largest probabilities, the "
             "largest probability or the lowest index"},
    {.key = "per_step",
     .type = UND_COUNT,
     .offset = offsetof(unmask, per_step),
     .bounds = UND_POSITIVE,
     .help = "the number of sites revealed by each model evaluation; by default 1, or, if the "
             "stage sets `steps`, as many as give one evaluation for each step"},
    {.key = "entropy_bound",
     .type = UND_REAL,
     .offset = offsetof(unmask, entropy_bound),
     .bounds = UND_NON_NEGATIVE,
     .help = "reveal as many sites at once as keep the sum of their entropies, without the "
             "largest, below this many nats (Ben-Hamu et al. 2025); by default no bound"},
    {},
};

const und_plugin undiffuse_plugin = {
    .abi_version = UND_ABI_VERSION,
    .kind = UND_INTEGRATOR,
    .name = "unmask",
    .summary = "reveals masked sites in a chosen order, a given number at a time",
    .params = unmask_params,
    .size = sizeof(unmask),
    .create.integrator = create_unmask,
};
