/* Records the work and heat along each path in a potential U, and the free-energy difference
 * (Jarzynski 1997). A path has the initial weight a = exp(-U / T) / p_0, which is constant in
 * equilibrium, and the final weight b = a exp(-W / T); the difference is -T log(sum b / sum a). */
#include "app/stages/simulate/mean_output.h"

#include <math.h>
#include <string.h>

/* The state rows. The previous state takes `dim` rows. */
enum { WORK_ROW, ENERGY_ROW, INITIAL_ENERGY_ROW, LOG_WEIGHT_ROW, PREVIOUS_X_ROW };
/* The sums of a, b, a^2, b^2 and a b, and the powers of a and b in each. */
enum { SUM_A, SUM_B, SUM_AA, SUM_BB, SUM_AB, SUM_COUNT };
static const double weight_powers[SUM_COUNT][2] = {{1, 0}, {0, 1}, {2, 0}, {0, 2}, {1, 1}};

/* Below about this effective sample size, the sample misses the paths that dominate the sum. */
static constexpr double min_reliable_size = 30;

typedef struct work_recorder {
    const und_measurements *measurements;
    const und_process *process;
    size_t first_row, first_log_sum, work_output, heat_output, free_energy_row;
    und_mean_output work, heat;
    und_estimate_outputs free_energy;
    und_output *effective_size;
} work_recorder;

static void declare_free_energy(work_recorder *self, const und_recorder_context *context)
{
    und_outputs *outputs = context->stage->outputs;
    self->free_energy = und_stage_add_summary_estimate(context->stage, "free_energy_difference",
                                                       "energy", "free-energy difference", false);
    self->effective_size =
        und_add_output(outputs, (und_output){.name = "work_effective_sample_size",
                                             .long_name = "effective number of Jarzynski's weights",
                                             .headline = true});
    self->free_energy_row = und_recorder_add_quantity(
        context, (und_quantity){.mean = self->free_energy.value,
                                .order = 2,
                                .min_scale = 1e-2 * self->process->temperature});
    self->first_log_sum = und_reserve_elements(&context->ensemble->log_sum_count, SUM_COUNT);
    und_add_attribute(outputs, "initial_equilibrium",
                      self->measurements->initial_density ? "by reweighting" : "assumed");
}

static bool plan_work(void *instance, const und_recorder_context *context,
                      und_record_events *events)
{
    work_recorder *self = instance;
    self->measurements = context->measurements;
    if (!self->measurements->has_work)
        return true;
    self->process = context->sampler->dynamics.process;
    self->first_row = und_reserve_elements(&context->ensemble->state_row_count,
                                           PREVIOUS_X_ROW + context->ensemble->dim);
    und_output output = {.name = "work", .units = "energy", .long_name = "work done on a particle"};
    self->work_output = und_recorder_add_particle_output(context, output);
    output.name = "mean_work";
    self->work = und_mean_output_declare(context, output, (und_quantity){.order = 2});
    output.name = "heat";
    output.long_name = "heat released to the bath";
    self->heat_output = und_recorder_add_particle_output(context, output);
    output.name = "mean_heat";
    self->heat = und_mean_output_declare(context, output, (und_quantity){.order = 2});
    if (self->measurements->has_free_energy)
        declare_free_energy(self, context);
    *events = UND_RECORD_AT_EVERY_STEP;
    return true;
}

static double *evaluate_energy(const work_recorder *self, und_tile *tile, const und_instant *at,
                               const double *x)
{
    double *energy = und_scratch(tile, 1);
    und_tile_set_time(tile, at);
    self->process->potential(self->process->self, tile, x, energy, nullptr);
    return energy;
}

static void begin_paths(const work_recorder *self, const und_step_record *step_record,
                        const double *energy, double *rows)
{
    und_tile *tile = &step_record->tile_context->tile;
    memcpy(rows + INITIAL_ENERGY_ROW * tile->width, energy, tile->width * sizeof *energy);
    if (!self->measurements->initial_density)
        return;
    double *log_weight = rows + LOG_WEIGHT_ROW * tile->width;
    und_log_density_evaluate(self->measurements->initial_density, tile, step_record->x, log_weight);
    und_combine2(tile->width, -1, log_weight, -1 / self->process->temperature, energy, log_weight);
}

/* Averages the change of U at the step's two states. Unlike an integral of dU/dt, this is also
 * right where U jumps in time. */
static void add_step_work(const work_recorder *self, const und_step_record *step_record,
                          const double *energy, double *rows)
{
    und_tile *tile = &step_record->tile_context->tile;
    const size_t width = tile->width;
    double *start_change =
        evaluate_energy(self, tile, step_record->at, rows + PREVIOUS_X_ROW * width);
    double *end_change = evaluate_energy(self, tile, step_record->at - 1, step_record->x);
    double *work = rows + WORK_ROW * width;
    und_combine2(width, 1, start_change, -1, rows + ENERGY_ROW * width, start_change);
    und_combine2(width, 1, energy, -1, end_change, end_change);
    und_combine3(width, 1, work, 0.5, start_change, 0.5, end_change, work);
}

/* In a trial, each lane supplies the tile's estimate plus its own first-order influence on it. */
static void add_weights(const work_recorder *self, const und_step_record *step_record,
                        const double *work, const double *log_a)
{
    const und_tile_context *context = step_record->tile_context;
    const size_t width = context->tile.width, count = context->tile.count;
    const double temperature = self->process->temperature;
    double *log_b = und_scratch(&context->tile, 1), *values = und_scratch(&context->tile, 1);
    und_combine2(width, 1, log_a, -1 / temperature, work, log_b);
    double logs[SUM_COUNT];
    for (size_t i = 0; i < SUM_COUNT; i++) {
        und_log_sum sum = {};
        und_combine2(width, weight_powers[i][0], log_a, weight_powers[i][1], log_b, values);
        und_log_sum_add(&sum, values, count);
        und_log_sum_merge(&context->accumulators.log_sums[self->first_log_sum + i], &sum);
        logs[i] = und_log_sum_get_log(&sum);
    }
    for (size_t lane = 0; step_record->quantities && lane < count; lane++)
        values[lane] =
            -temperature *
            (logs[SUM_B] - logs[SUM_A] +
             (double)count * (exp(log_b[lane] - logs[SUM_B]) - exp(log_a[lane] - logs[SUM_A])));
    und_step_record_set_quantity(step_record, self->free_energy_row, 1, values);
}

static bool measure_work(const void *instance, const und_step_record *step_record)
{
    const work_recorder *self = instance;
    und_tile_context *context = step_record->tile_context;
    const size_t width = context->tile.width;
    double *rows = context->state + self->first_row * width;
    const double *energy = evaluate_energy(self, &context->tile, step_record->at, step_record->x);
    (step_record->grid_index == 0 ? begin_paths : add_step_work)(self, step_record, energy, rows);
    memcpy(rows + ENERGY_ROW * width, energy, width * sizeof *rows);
    memcpy(rows + PREVIOUS_X_ROW * width, step_record->x, context->tile.dim * width * sizeof *rows);
    if (!step_record->is_last)
        return true;

    const double *work = rows + WORK_ROW * width;
    double *heat = und_scratch(&context->tile, 1);
    und_combine3(width, 1, rows + INITIAL_ENERGY_ROW * width, -1, energy, 1, work, heat);
    und_tile_context_record(context, self->work_output, 0, 0, 1, work);
    und_tile_context_record(context, self->heat_output, 0, 0, 1, heat);
    if (self->measurements->has_free_energy)
        add_weights(self, step_record, work, rows + LOG_WEIGHT_ROW * width);
    return und_mean_output_add(&self->work, step_record, work) &&
           und_mean_output_add(&self->heat, step_record, heat);
}

/* The error is that of the delta method. For a small effective sample it also includes the distance
 * to the second-order cumulant estimate, which is exact for Gaussian work. */
static bool write_free_energy(const work_recorder *self, const und_recorder_context *context)
{
    const und_accumulators *totals = &context->ensemble->totals;
    const double temperature = self->process->temperature;
    double logs[SUM_COUNT];
    for (size_t i = 0; i < SUM_COUNT; i++)
        logs[i] = und_log_sum_get_log(&totals->log_sums[self->first_log_sum + i]);
    const double value = temperature * (logs[SUM_A] - logs[SUM_B]);
    const double initial_share = exp(logs[SUM_AA] - 2 * logs[SUM_A]);
    const double final_share = exp(logs[SUM_BB] - 2 * logs[SUM_B]);
    const double variance =
        initial_share + final_share - 2 * exp(logs[SUM_AB] - logs[SUM_A] - logs[SUM_B]);
    const double effective_size = 1 / fmax(initial_share, final_share);

    const und_moments *work = &totals->moments[self->work.first_moment];
    const double cumulant_estimate =
        und_moments_get_mean(work).value - und_moments_get_variance(work).value / (2 * temperature);
    const double tail_error =
        fmin(pow(min_reliable_size / effective_size, 2), 1) * (value - cumulant_estimate);
    const und_estimate estimate = {
        value, work->sums[0] < 2 ? NAN : hypot(temperature * sqrt(fmax(variance, 0)), tail_error)};
    return und_stage_write_estimates(context->stage, self->free_energy, &estimate, nullptr) &&
           und_output_write(self->effective_size, &effective_size, context->stage->setup.error);
}

static bool finish_work(const void *instance, const und_recorder_context *context)
{
    const work_recorder *self = instance;
    return und_mean_output_write(&self->work, context) &&
           und_mean_output_write(&self->heat, context) &&
           (!self->measurements->has_free_energy || write_free_energy(self, context));
}

const und_recorder und_work_recorder = {
    .size = sizeof(work_recorder),
    .runs_in_trials = true,
    .plan = plan_work,
    .measure = measure_work,
    .finish = finish_work,
};
