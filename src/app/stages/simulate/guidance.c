/* Records a guide's per-sample outputs and the SMC diagnostics of its candidates. */
#include "app/sampler/smc.h"
#include "app/sampler/smc_error.h"
#include "app/stages/simulate/recorder.h"

enum { EFFECTIVE_SIZE, RESAMPLINGS, ESTIMATE_COUNT };
/* The error of SMC is estimated from the summaries of the first groups, up to this many values. */
enum { MAX_SUMMARY_VALUE_COUNT = 1 << 21 };

typedef struct guidance_recorder {
    const und_sampler *sampler;
    size_t output_count, output_indices[UND_MAX_GUIDE_OUTPUTS];
    size_t first_moment;
    und_estimate_outputs estimates[ESTIMATE_COUNT];
    size_t summary_index; /* of the in-memory output, if `bias` is set */
    und_estimate_outputs log_evidence;
    und_output *spread, *bias;
} guidance_recorder;

static size_t add_guide_output(const und_recorder_context *context,
                               const und_guide_output *guide_output)
{
    und_stage *stage = context->stage;
    und_output output = {.name = guide_output->name, .long_name = guide_output->long_name};
    if (guide_output->shape == UND_ONE_NUMBER) {
        output.dtype = UND_INT64;
        return und_recorder_add_particle_output(context, output);
    }
    output.units = UND_DATA_UNITS;
    output.axes[0] = "particle";
    if (guide_output->shape == UND_LIKE_A_STATE)
        und_stage_add_state_axes(stage, &output);
    else
        und_stage_add_index_axis(stage, output.axes[1] = "measurement", guide_output->rows,
                                 "row of the measurement matrix");
    return und_ensemble_add_particle_output(
        context->ensemble, (und_particle_output){.outer_count = 1,
                                                 .particle_count = context->settings->samples,
                                                 .inner_count = guide_output->rows,
                                                 .output = und_add_output(stage->outputs, output)});
}

static void plan_error_outputs(guidance_recorder *self, const und_recorder_context *context)
{
    const und_guide *guide = &context->sampler->guide;
    und_stage *stage = context->stage;
    if (guide->model_log_evidence || guide->estimates_evidence)
        self->log_evidence = und_stage_add_summary_estimate(stage, "log_evidence", "nats",
                                                            "log of the integral of p(x) r(x)",
                                                            guide->data_log_evidence);
    if (!guide->candidates || !guide->has_one_observation || guide->is_approximate)
        return;
    const size_t row_count = und_smc_count_summary_rows(stage->setup.data->dim);
    self->summary_index = und_ensemble_add_particle_output(
        context->ensemble, (und_particle_output){.outer_count = 1,
                                                 .particle_count = und_smaller(
                                                     context->sampler->particle_count,
                                                     MAX_SUMMARY_VALUE_COUNT / row_count + 2),
                                                 .inner_count = row_count});
    self->spread = und_add_output(
        stage->outputs, (und_output){.name = "log_evidence_spread",
                                     .units = "nats",
                                     .long_name = "standard deviation of a group's log-evidence",
                                     .headline = true});
    self->bias = und_add_output(
        stage->outputs,
        (und_output){.name = "guide_bias",
                     .long_name = "largest bias of a mean or a standard deviation due to the "
                                  "candidate count, in posterior standard deviations",
                     .headline = true});
}

static bool plan_guidance(void *instance, const und_recorder_context *context,
                          und_record_events *events)
{
    guidance_recorder *self = instance;
    const und_guide *guide = &context->sampler->guide;
    und_outputs *outputs = context->stage->outputs;
    if (!guide->model)
        return true;
    self->sampler = context->sampler;
    *events = UND_RECORD_AT_END;
    for (size_t i = 0;
         i < UND_MAX_GUIDE_OUTPUTS && guide->outputs[i].name && context->settings->samples; i++)
        self->output_indices[self->output_count++] = add_guide_output(context, &guide->outputs[i]);
    und_add_attribute(outputs, "approximate", guide->is_approximate ? "1" : "0");
    plan_error_outputs(self, context);
    if (!guide->candidates)
        return true;

    self->first_moment = und_reserve_elements(&context->ensemble->moment_count, ESTIMATE_COUNT);
    self->estimates[EFFECTIVE_SIZE] = und_add_estimate(
        outputs,
        (und_output){.name = "effective_sample_size",
                     .long_name = "minimum effective sample size of a sample's candidates",
                     .headline = true},
        false);
    self->estimates[RESAMPLINGS] =
        und_add_estimate(outputs,
                         (und_output){.name = "resamplings",
                                      .long_name = "number of resampling steps per sample",
                                      .headline = true},
                         false);
    return true;
}

static void observe_guidance(const void *instance, const und_step_record *step_record)
{
    const guidance_recorder *self = instance;
    const und_tile *tile = &step_record->tile_context->tile;
    for (size_t i = 0; i < self->output_count; i++) {
        /* NOLINTNEXTLINE(clang-analyzer-security.ArrayBound): each output has an index */
        if (!und_tile_context_is_recorded(step_record->tile_context, self->output_indices[i]))
            break;
        const und_guide_output *output = &self->sampler->guide.outputs[i];
        double *values = und_scratch(tile, output->rows);
        output->fill(output->self, tile, values);
        und_tile_context_record(step_record->tile_context, self->output_indices[i], 0, 0,
                                output->rows, values);
    }
    if (!self->sampler->guide.candidates)
        return;
    und_smc_statistics statistics = und_smc_get_statistics(self->sampler, tile, step_record->state);
    und_moments *sums = step_record->tile_context->accumulators.moments + self->first_moment;
    und_moments_add(&sums[EFFECTIVE_SIZE], statistics.min_effective_size, tile->count);
    und_moments_add(&sums[RESAMPLINGS], statistics.resampling_counts, tile->count);
    if (!self->bias ||
        !und_tile_context_is_recorded(step_record->tile_context, self->summary_index))
        return;
    const size_t row_count = und_smc_count_summary_rows(tile->dim);
    double *summary = und_scratch(tile, row_count);
    und_smc_summarize_groups(self->sampler, tile, step_record->state, summary);
    und_tile_context_record(step_record->tile_context, self->summary_index, 0, 0, row_count,
                            summary);
}

static bool write_error_outputs(const guidance_recorder *self, const und_recorder_context *context)
{
    const und_guide *guide = &self->sampler->guide;
    const und_setup *setup = &context->stage->setup;
    und_estimate log_evidence = {guide->model_log_evidence ? *guide->model_log_evidence : 0, 0};
    if (self->bias) {
        const und_particle_output *summaries =
            &context->ensemble->particle_outputs[self->summary_index];
        const und_smc_error error = und_smc_estimate_error(setup->data, summaries->values, 1,
                                                           summaries->particle_count, setup->arena);
        log_evidence =
            (und_estimate){error.log_evidence + guide->log_evidence_offset, error.log_evidence_se};
        if (!und_output_write(self->spread, &error.spread, setup->error) ||
            !und_output_write(self->bias, &error.bias, setup->error))
            return false;
    }
    return !self->log_evidence.value ||
           und_stage_write_estimates(context->stage, self->log_evidence, &log_evidence,
                                     guide->data_log_evidence);
}

static bool finish_guidance(const void *instance, const und_recorder_context *context)
{
    const guidance_recorder *self = instance;
    for (size_t i = 0; i < ESTIMATE_COUNT && self->sampler->guide.candidates; i++)
        if (!und_stage_write_moments(context->stage, self->estimates[i], und_moments_get_mean,
                                     &context->ensemble->totals.moments[self->first_moment + i],
                                     nullptr))
            return false;
    return write_error_outputs(self, context);
}

const und_recorder und_guidance_recorder = {
    .size = sizeof(guidance_recorder),
    .plan = plan_guidance,
    .observe = observe_guidance,
    .finish = finish_guidance,
};
