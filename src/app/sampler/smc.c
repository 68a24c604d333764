/* Sequential Monte Carlo within a tile. Every particle has its own group of candidates, which are
 * complete sampler states in the same lane, so particles stay mutually independent.
 *
 * One candidate, sampled by weight, represents the particle. The selection changes as rarely as the
 * weights allow, so that a recorded trajectory is mostly one path. */
#include "app/sampler/smc.h"

#include "app/sampler/path.h"

#include "lib/guidance/guidance.h"

#include <math.h>
#include <string.h>

enum { MAX_ATTEMPT_COUNT = 200 };

/* The rows of a single-path state are followed by these rows, each candidate's normalized weight,
 * and the candidates' states. */
enum { SELECTED_INDEX, MIN_EFFECTIVE_SIZE, RESAMPLING_COUNT, LOG_EVIDENCE, ATTEMPT, WEIGHTS };
/* Row indices of the uniform variates that a lane uses in a step. Each coupling uses two. */
enum {
    WEIGHT_COUPLING = 0,
    SYSTEMATIC_OFFSET = 2,
    COPY_COUPLING,
    COPY_SELECTION = COPY_COUPLING + 2,
    UNIFORM_COUNT
};

typedef struct smc_group {
    const und_sampler *sampler;
    const und_tile *tile;
    size_t count, width, rows; /* rows of one candidate */
    double *selected, *min_effective_size, *resampling_counts, *log_evidence, *weights, *states;
    size_t attempt;
} smc_group;

size_t und_smc_count_state_rows(const und_sampler *sampler)
{
    const size_t rows = und_path_count_state_rows(sampler);
    return rows + WEIGHTS + sampler->guide.candidates * (1 + rows);
}

static smc_group get_group(const und_sampler *sampler, const und_tile *tile, double *state)
{
    const size_t width = tile->width;
    const size_t rows = und_path_count_state_rows(sampler);
    double *smc_rows = state + rows * width;
    return (smc_group){.sampler = sampler,
                       .tile = tile,
                       .count = sampler->guide.candidates,
                       .width = width,
                       .rows = rows,
                       .selected = smc_rows + SELECTED_INDEX * width,
                       .min_effective_size = smc_rows + MIN_EFFECTIVE_SIZE * width,
                       .resampling_counts = smc_rows + RESAMPLING_COUNT * width,
                       .log_evidence = smc_rows + LOG_EVIDENCE * width,
                       .attempt = (size_t)smc_rows[ATTEMPT * width],
                       .weights = smc_rows + WEIGHTS * width,
                       .states = smc_rows + (WEIGHTS + sampler->guide.candidates) * width};
}

static double *get_candidate_state(const smc_group *group, size_t candidate)
{
    return group->states + candidate * group->rows * group->width;
}

static double *get_log_weights(const smc_group *group, size_t candidate)
{
    return und_path_get_guide_state(group->sampler, group->tile,
                                    get_candidate_state(group, candidate));
}

/* Fills the normalized weights[count][width] and effective_sizes[width]. */
static void normalize_weights(const smc_group *group, double *weights, double *effective_sizes)
{
    const size_t width = group->width;
    for (size_t c = 0; c < group->count; c++)
        memcpy(weights + c * width, get_log_weights(group, c), width * sizeof *weights);
    und_softmax(group->count, width, weights, effective_sizes);
}

/* Maximal coupling: converts an index sampled from old_weights into one sampled from new_weights.
 * Both are one lane of [count][width], and u is one lane of [2][width]. */
static size_t couple_selection(const smc_group *group, size_t selected, const double *old_weights,
                               const double *new_weights, const double *u)
{
    const size_t width = group->width;
    if (u[0] * old_weights[selected * width] < new_weights[selected * width])
        return selected;
    double remaining_gain = 0;
    for (size_t row = 0; row < group->count * width; row += width)
        remaining_gain +=
            new_weights[row] > old_weights[row] ? new_weights[row] - old_weights[row] : 0;
    remaining_gain *= u[width];
    for (size_t c = 0; c < group->count && remaining_gain > 0; c++)
        if (new_weights[c * width] > old_weights[c * width]) {
            selected = c;
            remaining_gain -= new_weights[c * width] - old_weights[c * width];
        }
    return selected;
}

/* Systematic resampling of one lane. Sets copy_fractions to each candidate's number of copies
 * divided by the candidate count. */
static void compute_systematic_copies(const smc_group *group, const double *weights, double u,
                                      double *copy_fractions)
{
    double cumulative = u;
    size_t assigned_count = 0;
    for (size_t c = 0; c < group->count; c++) {
        cumulative += weights[c * group->width] * (double)group->count;
        size_t cumulative_count = c + 1 == group->count || cumulative >= (double)group->count
                                      ? group->count
                                      : (size_t)cumulative;
        copy_fractions[c * group->width] =
            (double)(cumulative_count - assigned_count) / (double)group->count;
        assigned_count = cumulative_count;
    }
}

/* A surviving candidate keeps its index, and its extra copies replace the candidates that have
 * none. */
static void resample_lane(const smc_group *group, size_t lane, const double *u,
                          double *copy_fractions)
{
    const size_t width = group->width;
    compute_systematic_copies(group, group->weights + lane, u[SYSTEMATIC_OFFSET * width],
                              copy_fractions);
    const size_t selected =
        couple_selection(group, (size_t)group->selected[lane], group->weights + lane,
                         copy_fractions, u + COPY_COUPLING * width);
    group->selected[lane] = (double)selected;
    for (size_t c = 0, empty_index = 0; c < group->count; c++) {
        const size_t count = (size_t)(copy_fractions[c * width] * (double)group->count + 0.5);
        for (size_t copy = 1; copy < count; copy++, empty_index++) {
            while (copy_fractions[empty_index * width] > 0)
                empty_index++;
            const double *source = get_candidate_state(group, c);
            double *destination = get_candidate_state(group, empty_index);
            for (size_t i = lane; i < group->rows * width; i += width)
                destination[i] = source[i];
            if (c == selected && copy == (size_t)(u[COPY_SELECTION * width] * (double)count))
                group->selected[lane] = (double)empty_index;
        }
    }
    for (size_t c = 0; c < group->count; c++) {
        group->weights[c * width + lane] = 1 / (double)group->count;
        get_log_weights(group, c)[lane] = 0;
    }
    group->resampling_counts[lane]++;
}

/* Multiplies the lane's evidence estimate by its mean unnormalized weight. */
static void accumulate_evidence(const smc_group *group, size_t lane)
{
    const size_t selected = (size_t)group->selected[lane];
    group->log_evidence[lane] +=
        get_log_weights(group, selected)[lane] -
        log(group->weights[selected * group->width + lane] * (double)group->count);
}

static bool is_feasible(const smc_group *group, size_t lane)
{
    return group->log_evidence[lane] > und_zero_log_weight / 2;
}

static und_noise_key get_attempt_key(const smc_group *group)
{
    const und_noise_key key = group->tile->noise.key;
    return group->attempt ? und_noise_key_fork(key, "attempt", (uint32_t)group->attempt) : key;
}

/* Updates the weights and selection after completed_steps steps, resamples if needed, and copies
 * each lane's selected candidate to x. */
static void update_selection(const smc_group *group, size_t completed_steps, double *x)
{
    const size_t width = group->width;
    const und_mark mark = und_arena_mark(group->tile->scratch);
    double *old_weights =
        und_copy(group->tile->scratch, group->weights, group->count * width, sizeof *old_weights);
    double *effective_sizes = und_scratch(group->tile, 1);
    double *u = und_scratch(group->tile, UNIFORM_COUNT);
    und_noise noise = group->tile->noise;
    noise.key = get_attempt_key(group);
    noise.step = (uint32_t)completed_steps;
    und_uniforms(&noise, UND_DRAW_GUIDE, UNIFORM_COUNT, width, u);
    normalize_weights(group, group->weights, effective_sizes);

    for (size_t lane = 0; lane < width; lane++) {
        group->selected[lane] =
            (double)couple_selection(group, (size_t)group->selected[lane], old_weights + lane,
                                     group->weights + lane, u + WEIGHT_COUPLING * width + lane);
        if (effective_sizes[lane] < group->min_effective_size[lane])
            group->min_effective_size[lane] = effective_sizes[lane];
        /* The threshold is midway between 1 and the candidate count, so that even two candidates
         * are resampled. */
        const bool is_last = completed_steps == group->sampler->grid.step_count;
        const bool is_degenerate = effective_sizes[lane] < ((double)group->count + 1) / 2;
        if (is_last || is_degenerate)
            accumulate_evidence(group, lane);
        if (!is_last && is_degenerate)
            resample_lane(group, lane, u + lane, old_weights + lane);
        const double *selected_state = get_candidate_state(group, (size_t)group->selected[lane]);
        for (size_t i = lane; i < group->sampler->rows * width; i += width)
            x[i] = selected_state[i];
    }
    und_arena_rewind(group->tile->scratch, mark);
}

static und_tile fork_candidate_tile(const smc_group *group, size_t candidate)
{
    und_tile candidate_tile = *group->tile;
    candidate_tile.noise.key =
        und_noise_key_fork(get_attempt_key(group), "candidate", (uint32_t)candidate);
    return candidate_tile;
}

void und_smc_begin(const und_sampler *sampler, und_tile *tile, double *state)
{
    const smc_group group = get_group(sampler, tile, state);
    for (size_t c = 0; c < group.count; c++) {
        und_tile candidate_tile = fork_candidate_tile(&group, c);
        und_path_draw_start(sampler, &candidate_tile, get_candidate_state(&group, c));
        und_path_begin(sampler, tile,
                       get_candidate_state(&group, c)); /* all candidates share one observation */
    }
    und_fill(group.width, 1, group.weights); /* candidate 0 is initially selected */
    und_fill(group.width, (double)group.count, group.min_effective_size);
    update_selection(&group, 0, state);
}

static bool step_groups(const und_sampler *sampler, und_tile *tile, double *state, size_t index,
                        und_error *error)
{
    const smc_group group = get_group(sampler, tile, state);
    for (size_t c = 0; c < group.count; c++) {
        und_tile candidate_tile = fork_candidate_tile(&group, c);
        if (!und_path_step(sampler, &candidate_tile, get_candidate_state(&group, c), index, error))
            return false;
    }
    update_selection(&group, index + 1, state);
    return true;
}

bool und_smc_run_groups(const und_sampler *sampler, und_tile *tile, size_t attempt, double *state,
                        und_error *error)
{
    state[(und_path_count_state_rows(sampler) + ATTEMPT) * tile->width] = (double)attempt;
    und_smc_begin(sampler, tile, state);
    for (size_t index = 0; index < sampler->grid.step_count; index++)
        if (!step_groups(sampler, tile, state, index, error))
            return false;
    return true;
}

/* Rejects each group in which every candidate has r = 0, and takes its sample from the first
 * independent attempt that succeeds. Its evidence estimate stays 0. */
static bool replace_infeasible_groups(const und_sampler *sampler, und_tile *tile, double *state,
                                      und_error *error)
{
    const smc_group group = get_group(sampler, tile, state);
    size_t *lanes = und_take(tile->scratch, tile->count, sizeof *lanes), count = 0;
    for (size_t lane = 0; lane < tile->count; lane++)
        if (!is_feasible(&group, lane))
            lanes[count++] = lane;
    const size_t row_count = count ? und_smc_count_state_rows(sampler) : 0;
    double *retry_state = und_scratch(tile, row_count), *evaluation_counts = und_scratch(tile, 1);
    for (size_t attempt = 1; count && attempt < MAX_ATTEMPT_COUNT; attempt++) {
        und_tile retry_tile = *tile;
        und_fill(row_count * tile->width, 0, retry_state);
        if (!und_smc_run_groups(sampler, &retry_tile, attempt, retry_state, error))
            return false;
        const smc_group retry = get_group(sampler, tile, retry_state);
        und_path_get_evaluation_counts(sampler, tile, retry.states, evaluation_counts);
        const size_t pending_count = count;
        count = 0;
        for (const size_t *lane = lanes; lane < lanes + pending_count; lane++) {
            und_path_add_evaluations(sampler, tile, group.states, *lane, evaluation_counts[*lane]);
            for (size_t i = *lane; i < sampler->rows * tile->width; i += tile->width)
                state[i] = retry_state[i];
            if (!is_feasible(&retry, *lane))
                lanes[count++] = *lane;
        }
    }
    return count == 0 ||
           und_fail(
               error, UND_FAILED,
               "particle %zu: every candidate has r = 0 in each of %d attempts with candidates "
               "= %zu; increase the guide's `candidates`, or soften the constraint",
               (size_t)tile->noise.particle + lanes[0], MAX_ATTEMPT_COUNT, group.count);
}

bool und_smc_step(const und_sampler *sampler, und_tile *tile, double *state, size_t index,
                  und_error *error)
{
    return step_groups(sampler, tile, state, index, error) &&
           (index + 1 < sampler->grid.step_count ||
            replace_infeasible_groups(sampler, tile, state, error));
}

void und_smc_summarize_groups(const und_sampler *sampler, const und_tile *tile, const double *state,
                              double *summary)
{
    const smc_group group = get_group(sampler, tile, (double *)state);
    const size_t width = tile->width, size = tile->dim * width;
    double *means = summary + width, *variances = means + size;
    for (size_t lane = 0; lane < width; lane++)
        summary[lane] = is_feasible(&group, lane) ? group.log_evidence[lane] : -INFINITY;
    und_fill(2 * size, 0, means);
    for (size_t c = 0; c < group.count; c++)
        for (size_t i = 0; i < size; i++)
            means[i] += group.weights[c * width + i % width] * get_candidate_state(&group, c)[i];
    for (size_t c = 0; c < group.count; c++)
        for (size_t i = 0; i < size; i++)
            variances[i] += group.weights[c * width + i % width] *
                            pow(get_candidate_state(&group, c)[i] - means[i], 2);
}

und_smc_statistics und_smc_get_statistics(const und_sampler *sampler, const und_tile *tile,
                                          const double *state)
{
    const smc_group group = get_group(sampler, tile, (double *)state);
    return (und_smc_statistics){group.min_effective_size, group.resampling_counts, group.states};
}
