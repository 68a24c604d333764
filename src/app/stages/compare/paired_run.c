#include "app/stages/compare/paired_run.h"
#include "app/sampler/stepping.h"

#include "app/sampler/exact_marginals.h"
#include "app/stages/compare/test_functions.h"

#include <math.h>
#include <string.h>
#include <undiffuse/matrix.h>

enum { MAX_AXES = 8, RANDOM_DIRECTION_COUNT = 4 };
/* If the simulations share their noise, the second one is run once more with the first one's noise.
 */
enum { COUPLED_RUN = UND_SIDE_COUNT, RUN_COUNT };
/* The first state rows; the rows of each run follow. */
enum { VARIATION_ROW, PATH_KL_ROW = VARIATION_ROW + UND_SIDE_COUNT, FIRST_RUN_ROW };

typedef struct simulation_run {
    const und_sampler *sampler;
    const size_t *shared_indices;
    und_tile tile;
    double *state;
} simulation_run;

static void find_shared_times(und_paired_run *pair, und_arena *arena)
{
    const und_time_grid *grid = &pair->samplers[0]->grid;
    for (size_t side = 0; side < UND_SIDE_COUNT; side++)
        pair->shared_indices[side] = und_take(arena, grid->step_count + 1, sizeof(size_t));
    for (size_t index = 0; index <= grid->step_count; index++) {
        size_t *second_index = &pair->shared_indices[1][pair->shared_time_count];
        if (und_time_grid_find_time(&pair->samplers[1]->grid, grid->instants[index].t,
                                    second_index) &&
            (index == 0 || second_index[0] > second_index[-1]))
            pair->shared_indices[0][pair->shared_time_count++] = index;
    }
    pair->segment_count = pair->shared_time_count - 1 < UND_MAX_SEGMENTS
                              ? pair->shared_time_count - 1
                              : UND_MAX_SEGMENTS;
    for (size_t segment = 0; segment <= pair->segment_count; segment++)
        pair->segment_bounds[segment] =
            segment * (pair->shared_time_count - 1) / pair->segment_count;
}

/* Chooses the coordinate axes if dim <= MAX_AXES, then random directions, all in normalized units.
 */
static void choose_directions(und_paired_run *pair, und_arena *arena)
{
    const und_data *data = pair->samplers[0]->dynamics.data;
    const size_t axis_count = data->dim <= MAX_AXES ? data->dim : 0;
    pair->direction_count =
        data->dim == 1 ? 1 : (axis_count ? axis_count : MAX_AXES) + RANDOM_DIRECTION_COUNT;
    pair->directions = und_alloc(arena, pair->direction_count * data->dim, sizeof(double));
    for (size_t k = 0; k < pair->direction_count; k++) {
        double *direction = pair->directions + k * data->dim;
        if (k < axis_count)
            direction[k] = 1;
        else
            und_particle_normals(&(und_noise){.key = pair->keys[0], .particle = k}, UND_DRAW_STAGE,
                                 data->dim, direction);
        for (size_t i = 0; i < data->dim; i++)
            direction[i] /= und_data_get_unit_scale(data, i);
    }
}

void und_paired_run_plan(und_paired_run *pair, und_arena *arena)
{
    find_shared_times(pair, arena);
    choose_directions(pair, arena);
}

size_t und_paired_run_count_statistics(const und_paired_run *pair)
{
    return pair->segment_count * UND_STATISTIC_KIND_COUNT * pair->direction_count;
}

static double *copy_state_in_original_units(const simulation_run *self)
{
    double *x = und_scratch(&self->tile, self->tile.dim);
    und_data_to_own_units(self->sampler->dynamics.data, self->tile.width, self->state, x);
    return x;
}

UND_VECTORISED static void add_squared_distance(const und_tile *tile, double weight,
                                                const double *x, const double *y,
                                                double *restrict sums)
{
    for (size_t row = 0; row < tile->dim * tile->width; row += tile->width)
        for (size_t lane = 0; lane < tile->width; lane++)
            sums[lane] +=
                weight * (x[row + lane] - y[row + lane]) * (x[row + lane] - y[row + lane]);
}

/* One node of the trapezoid rule for Girsanov's integral of |b_a - b_b|^2 / (2 lambda^2 g^2). */
static void add_path_kl(const und_paired_run *pair, simulation_run *first_run, size_t index,
                        double *sums)
{
    const und_time_grid *grid = &first_run->sampler->grid;
    const double t = grid->instants[index].t;
    const double variance =
        pow(first_run->sampler->dynamics.stochasticity, 2) * grid->instants[index].g_squared;
    if (!(variance > 0 && isfinite(variance)))
        return;
    double *drifts[UND_SIDE_COUNT];
    for (size_t side = 0; side < UND_SIDE_COUNT; side++) {
        const und_dynamics *dynamics = &pair->samplers[side]->dynamics;
        if (t == 0 && dynamics->model && dynamics->model->smallest_scale == 0)
            return;
        und_instant at = und_process_at(dynamics->process, t);
        und_step step = {.dynamics = dynamics,
                         .tile = &first_run->tile,
                         .rows = first_run->tile.dim,
                         .size = first_run->tile.dim * first_run->tile.width};
        drifts[side] = und_scratch(&first_run->tile, step.rows);
        und_drift(&step, &at, first_run->state, drifts[side]);
    }
    double quadrature_weight = fabs(grid->instants[index < grid->step_count ? index + 1 : index].t -
                                    grid->instants[index ? index - 1 : 0].t) /
                               2;
    add_squared_distance(&first_run->tile, quadrature_weight / (2 * variance), drifts[0], drifts[1],
                         sums);
}

/* `variation` and `path_kl` may be nullptr. */
static bool run_segment(const und_paired_run *pair, simulation_run *self, size_t segment,
                        double *variation, double *path_kl, und_error *error)
{
    for (size_t time_index = pair->segment_bounds[segment];
         time_index < pair->segment_bounds[segment + 1]; time_index++) {
        und_mark mark = und_arena_mark(self->tile.scratch);
        const double *previous_x = copy_state_in_original_units(self);
        for (size_t index = self->shared_indices[time_index];
             index < self->shared_indices[time_index + 1]; index++) {
            und_mark step_mark = und_arena_mark(self->tile.scratch);
            if (path_kl && index == 0)
                add_path_kl(pair, self, 0, path_kl);
            if (!und_sampler_step(self->sampler, &self->tile, self->state, index, error))
                return false;
            if (path_kl &&
                !(self->sampler->final_denoise && index + 1 == self->sampler->grid.step_count))
                add_path_kl(pair, self, index + 1, path_kl);
            und_arena_rewind(self->tile.scratch, step_mark);
        }
        if (variation)
            add_squared_distance(&self->tile, 1, previous_x, copy_state_in_original_units(self),
                                 variation);
        und_arena_rewind(self->tile.scratch, mark);
    }
    return true;
}

/* Integrates x[dim][width] over `segment` with new noise and no integrator history. Returns the
 * final state, or nullptr on failure. */
static const double *restart_segment(const und_paired_run *pair, const simulation_run *main_run,
                                     size_t segment, const double *x, und_error *error)
{
    const size_t first_index = main_run->shared_indices[pair->segment_bounds[segment]];
    und_sampler sampler = *main_run->sampler;
    sampler.grid = (und_time_grid){
        .step_count = main_run->shared_indices[pair->segment_bounds[segment + 1]] - first_index,
        .instants = sampler.grid.instants + first_index};
    sampler.final_denoise &= segment + 1 == pair->segment_count;
    simulation_run self = {.sampler = &sampler,
                           .tile = main_run->tile,
                           .state = und_scratch(&main_run->tile, sampler.state_rows)};
    self.tile.noise.key = und_noise_key_fork(self.tile.noise.key, "restart", (uint32_t)segment);
    und_fill(sampler.state_rows * self.tile.width, 0, self.state);
    und_data_to_working_scale(sampler.dynamics.data, self.tile.width, x, self.state);
    for (size_t index = 0; index < sampler.grid.step_count; index++)
        if (!und_sampler_step(&sampler, &self.tile, self.state, index, error))
            return nullptr;
    return copy_state_in_original_units(&self);
}

static void project_state(const und_paired_run *pair, const und_tile *tile, const double *x,
                          double *out)
{
    und_matrix_apply(pair->direction_count, tile->dim, pair->directions, false, tile->width, x,
                     out);
}

/* Computes three consecutive kinds of statistic: the final state, the increment and the sum. */
static void compute_transition_statistics(const und_paired_run *pair, const und_tile *tile,
                                          const double *start_x, const double *end_x,
                                          double *statistics)
{
    const size_t size = pair->direction_count * tile->width;
    project_state(pair, tile, end_x, statistics);
    project_state(pair, tile, start_x, statistics + 2 * size);
    und_combine2(size, 1, statistics, -1, statistics + 2 * size, statistics + size);
    und_combine2(size, 1, statistics, 1, statistics + 2 * size, statistics + 2 * size);
}

static void accumulate_statistics(const und_paired_run *pair, und_tile_context *tile_context,
                                  size_t side, size_t segment, const double *statistics)
{
    const und_tile *tile = &tile_context->tile;
    const size_t count = UND_STATISTIC_KIND_COUNT * pair->direction_count;
    for (size_t i = 0; i < count; i++) {
        const size_t statistic_index = segment * count + i;
        if (pair->pilot_moments)
            und_test_functions_accumulate(
                tile, statistics + i * tile->width, &pair->pilot_moments[statistic_index],
                tile_context->accumulators.moments + pair->first_test_moment +
                    (statistic_index * UND_SIDE_COUNT + side) * UND_TEST_FUNCTION_COUNT);
        else
            und_moments_add(&tile_context->accumulators.moments[statistic_index],
                            statistics + i * tile->width, tile->count);
    }
}

static bool measure_segment(const und_paired_run *pair, und_tile_context *tile_context,
                            simulation_run *self, size_t side, size_t segment,
                            const double *common_start)
{
    const und_tile *tile = &tile_context->tile;
    const size_t size = pair->direction_count * tile->width;
    double *variation = tile_context->state + (VARIATION_ROW + side) * tile->width;
    double *path_kl = side == 0 && pair->has_path_kl && pair->pilot_moments
                          ? tile_context->state + PATH_KL_ROW * tile->width
                          : nullptr;
    const double *start = copy_state_in_original_units(self);
    const double *restarted_x =
        restart_segment(pair, self, segment, common_start, tile_context->error);
    if (!restarted_x || !run_segment(pair, self, segment, variation, path_kl, tile_context->error))
        return false;

    double *statistics = und_scratch(tile, UND_STATISTIC_KIND_COUNT * pair->direction_count);
    project_state(pair, tile, start, statistics + UND_STATISTIC_START * size);
    compute_transition_statistics(pair, tile, start, copy_state_in_original_units(self),
                                  statistics + UND_STATISTIC_END * size);
    compute_transition_statistics(pair, tile, common_start, restarted_x,
                                  statistics + UND_STATISTIC_RESTART_END * size);
    for (size_t k = 0; k < pair->direction_count; k++)
        memcpy(statistics + UND_STATISTIC_QUADRATIC_VARIATION * size + k * tile->width, variation,
               tile->width * sizeof *statistics);
    accumulate_statistics(pair, tile_context, side, segment, statistics);
    return true;
}

static void accumulate_distance(const und_paired_run *pair, und_tile_context *tile_context,
                                const simulation_run *runs, size_t boundary_index)
{
    double *distance = und_scratch(&tile_context->tile, 1);
    und_fill(tile_context->tile.width, 0, distance);
    add_squared_distance(&tile_context->tile, 1, copy_state_in_original_units(&runs[0]),
                         copy_state_in_original_units(&runs[COUPLED_RUN]), distance);
    for (size_t lane = 0; lane < tile_context->tile.width; lane++)
        distance[lane] = sqrt(distance[lane]);
    und_moments_add(
        &tile_context->accumulators.moments[pair->first_distance_moment + boundary_index], distance,
        tile_context->tile.count);
}

static bool step_paired_run(const void *instance, und_tile_context *tile_context, size_t segment)
{
    const und_paired_run *pair = instance;
    const bool has_coupled_run = pair->shares_noise && pair->pilot_moments;
    simulation_run runs[RUN_COUNT];
    double *state = tile_context->state + FIRST_RUN_ROW * tile_context->tile.width;
    for (size_t i = 0; i < (has_coupled_run ? RUN_COUNT : UND_SIDE_COUNT); i++) {
        runs[i] = (simulation_run){.sampler = pair->samplers[i > 0],
                                   .shared_indices = pair->shared_indices[i > 0],
                                   .tile = tile_context->tile,
                                   .state = state};
        runs[i].tile.noise.key = pair->pilot_moments
                                     ? pair->keys[i == 1]
                                     : und_noise_key_fork(pair->keys[i], "pilot", 0);
        state += runs[i].sampler->state_rows * tile_context->tile.width;
        if (segment == 0)
            und_sampler_begin(runs[i].sampler, &runs[i].tile, runs[i].state);
    }
    if (has_coupled_run && segment == 0)
        accumulate_distance(pair, tile_context, runs, 0);

    const double *common_start = copy_state_in_original_units(&runs[0]);
    if (!measure_segment(pair, tile_context, &runs[0], 0, segment, common_start) ||
        !measure_segment(pair, tile_context, &runs[1], 1, segment, common_start) ||
        (has_coupled_run &&
         !run_segment(pair, &runs[COUPLED_RUN], segment, nullptr, nullptr, tile_context->error)))
        return false;
    if (has_coupled_run)
        accumulate_distance(pair, tile_context, runs, segment + 1);
    if (pair->pilot_moments && segment + 1 == pair->segment_count)
        und_moments_add(&tile_context->accumulators.moments[pair->path_kl_moment],
                        tile_context->state + PATH_KL_ROW * tile_context->tile.width,
                        tile_context->tile.count);
    return true;
}

und_ensemble und_paired_run_create_ensemble(und_paired_run *pair, size_t particle_count,
                                            bool is_pilot)
{
    const und_sampler *const *samplers = pair->samplers;
    und_ensemble ensemble = {
        .self = pair,
        .run_step = step_paired_run,
        .particle_count = particle_count,
        .dim = samplers[0]->dynamics.data->dim,
        .step_count = pair->segment_count,
        .width = samplers[0]->width ? samplers[0]->width : samplers[1]->width,
        .state_row_count = FIRST_RUN_ROW + samplers[0]->state_rows + 2 * samplers[1]->state_rows,
        .moment_count = is_pilot ? und_paired_run_count_statistics(pair) : 0,
    };
    if (!is_pilot) {
        pair->first_test_moment = und_reserve_elements(
            &ensemble.moment_count,
            und_paired_run_count_statistics(pair) * UND_SIDE_COUNT * UND_TEST_FUNCTION_COUNT);
        pair->first_distance_moment =
            und_reserve_elements(&ensemble.moment_count, pair->segment_count + 1);
        pair->path_kl_moment = und_reserve_elements(&ensemble.moment_count, 1);
    }
    return ensemble;
}
