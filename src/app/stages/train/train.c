/* `do: train`: fits a network by stochastic gradient descent, and stores it for later stages. */
#include "app/executor/resumable_loop.h"
#include "app/sampler/default_plugins.h"
#include "app/stages/train/minibatch.h"
#include "app/stages/train/objective_setup.h"
#include "app/stages/train/optimizer.h"
#include "app/stages/train/score_error.h"
#include "app/stages/train/training_state.h"
#include "app/stages/train/weight_outputs.h"
#include "lib/data/shuffle.h"
#include "lib/nn/base.h"

#include <math.h>
#include <string.h>

enum { KEEP_LAST, KEEP_BEST };
enum { STOP_AT_END, STOP_EARLY };
enum { MAX_ITERATIONS = 100000000, MAX_BATCH = 1 << 24 };
/* Minimum number of iterations between validations, which keeps their cost small. */
enum { MIN_VALIDATION_INTERVAL = 50 };
enum { MAX_UNVALIDATED_EPOCHS = 1000, MIN_DEFAULT_ITERATIONS = 500 };
/* A table with at least MIN_SPLIT_ROWS rows, none held out, gives up a part for validation. */
enum { MIN_SPLIT_ROWS = 50, SPLIT_DIVISOR = 8, MAX_SPLIT_ROWS = 2048 };
/* Training stops early after this many validations and epochs without an improvement. Within fewer
 * epochs, a rising loss is due to the learning rate and not to overfitting. */
enum { MAX_STALE_VALIDATIONS = 3, MAX_STALE_EPOCHS = 100 };

typedef struct train_stage {
    und_optimizer optimizer;
    size_t iteration_count;
    int keep, stop;
    const und_node *objective_spec, *reference, *architecture;
    und_minibatch_config minibatch;

    und_stage *stage;
    und_network *network;
    und_objective objective;
    und_score_error score_error;
    size_t validation_count;
    double validation_iterations[UND_MAX_VALIDATIONS]; /* completed iterations at each validation */
    und_output *loss, *kept_iteration;
    und_estimate_outputs test_loss, validation_loss;
    und_network_outputs network_outputs;

    und_training_state *state;
    und_gradient_job *gradient_job;
    size_t divergence_iteration; /* 1-based; 0 if training has not diverged */
} train_stage;

/* Validations are most frequent early on, because a small training set overfits quickly. A
 * fitted base is validated by itself first, so that it is kept unless the backbone improves it. */
static void schedule_validations(train_stage *self)
{
    double previous = 0;
    self->validation_count = self->network->base != nullptr;
    for (size_t i = 1 + self->validation_count; i <= UND_MAX_VALIDATIONS; i++) {
        double iteration = round(self->iteration_count * pow((double)i / UND_MAX_VALIDATIONS, 2));
        if (i == UND_MAX_VALIDATIONS || iteration >= previous + MIN_VALIDATION_INTERVAL)
            previous = self->validation_iterations[self->validation_count++] = iteration;
    }
}

/* Long training overfits a small dataset, so the epochs are limited. With held-out rows the best
 * weights are kept instead. */
static size_t get_default_iteration_count(const train_stage *self, const und_data *data)
{
    if (und_data_has_held_out(data) || data->cropped)
        return self->network->iterations;
    double epoch_limited_count =
        (double)MAX_UNVALIDATED_EPOCHS * data->count / self->minibatch.batch_size;
    return (size_t)fmin(fmax(epoch_limited_count, MIN_DEFAULT_ITERATIONS),
                        self->network->iterations);
}

static bool resolve_settings(train_stage *self, const und_setup *setup)
{
    const und_data *data = setup->data;
    const bool can_split = !und_data_has_held_out(data) && data->count >= MIN_SPLIT_ROWS;
    und_minibatch_resolve_config(&self->minibatch, self->stage, &self->objective);
    if (self->keep == UND_NO_CHOICE)
        self->keep = (data->test_count || (can_split && !data->cropped)) &&
                             (self->iteration_count == UND_UNSET || self->stop == STOP_EARLY)
                         ? KEEP_BEST
                         : KEEP_LAST;
    if (self->stop == UND_NO_CHOICE)
        self->stop = self->keep == KEEP_BEST && self->iteration_count == UND_UNSET ? STOP_EARLY
                                                                                   : STOP_AT_END;
    if (self->stop == STOP_EARLY && self->keep == KEEP_LAST)
        return und_refuse(setup, "stop", "stop = early requires `keep: best`; set that too");
    if (self->keep == KEEP_BEST && can_split)
        data = self->minibatch.data = und_data_hold_out_rows(
            data, und_smaller(data->count / SPLIT_DIVISOR, MAX_SPLIT_ROWS), setup->arena);
    const bool has_held_out = und_data_has_held_out(data);
    if (self->keep == KEEP_BEST && !has_held_out)
        return und_refuse(setup, "keep",
                          "keep = best requires held-out examples, or at least %d rows; set the "
                          "data's test_fraction or test_path",
                          MIN_SPLIT_ROWS);
    if (self->iteration_count == UND_UNSET)
        self->iteration_count = get_default_iteration_count(self, data);
    if (has_held_out)
        schedule_validations(self);
    return und_optimizer_resolve_settings(&self->optimizer, self->iteration_count,
                                          self->network->learning_rate, setup);
}

static void declare_losses(train_stage *self, und_outputs *outputs)
{
    const char *name = self->objective.long_name;
    und_add_axis(outputs, (und_axis){.name = "iteration",
                                     .units = "1",
                                     .long_name = "iteration",
                                     .length = self->iteration_count,
                                     .first = 1});
    self->loss = und_add_output(outputs, (und_output){.name = "loss",
                                                      .units = self->objective.units,
                                                      .long_name = name,
                                                      .axes = {"iteration"},
                                                      .headline = !self->validation_count});
    if (!self->validation_count)
        return;
    und_output held_out = {.name = "test_loss",
                           .units = self->objective.units,
                           .long_name = und_format(outputs->arena, "held-out %s", name),
                           .headline = true};
    self->test_loss = und_add_estimate(outputs, held_out, false);
    und_add_axis(outputs, (und_axis){.name = "checked_iteration",
                                     .units = "1",
                                     .long_name = "completed iterations",
                                     .length = self->validation_count,
                                     .values = self->validation_iterations});
    held_out.name = "checked_loss";
    held_out.axes[0] = "checked_iteration";
    held_out.headline = false;
    self->validation_loss = und_add_estimate(outputs, held_out, false);
    self->kept_iteration = und_add_output(
        outputs, (und_output){.name = "kept_iteration",
                              .units = "1",
                              .long_name = "training iterations of the stored weights",
                              .dtype = UND_INT64,
                              .headline = self->keep == KEEP_BEST});
}

static bool plan_training(void *instance, und_stage *stage)
{
    train_stage *self = instance;
    const und_setup *setup = &stage->setup;
    if (!und_objective_create_with_model(&stage->setup, &self->objective_spec, &stage->model_spec,
                                         &self->objective))
        return false;
    self->stage = stage;
    self->network = setup->model->network;
    const und_node *architecture = self->network->architecture;
    if (self->architecture && !(architecture && und_node_equal(self->architecture, architecture)))
        return und_refuse(setup, "architecture",
                          "architecture differs from that of model '%s', which determines it; "
                          "remove `architecture`",
                          und_node_type(stage->model_spec));
    self->architecture = architecture;
    if (!resolve_settings(self, setup))
        return false;
    declare_losses(self, stage->outputs);
    if (!und_score_error_plan(&self->score_error, stage, &self->reference))
        return false;
    self->network_outputs = und_network_outputs_declare(stage);
    if (!und_objective_declare_outputs(&self->objective, stage->outputs, setup))
        return false;
    size_t unpadded_weight_count = 0;
    for (size_t i = 0; i < self->network->tensor_count; i++)
        unpadded_weight_count += self->network->tensors[i].count;
    stage->synopsis = und_format(setup->arena, "%zu weights, %s%zu iterations of %zu examples",
                                 unpadded_weight_count, self->stop == STOP_EARLY ? "up to " : "",
                                 self->iteration_count, self->minibatch.batch_size);
    /* A backward pass costs two forward passes. */
    stage->work = 3.0 * self->iteration_count * self->minibatch.batch_size *
                  und_stage_estimate_evaluation_work(stage);
    stage->memory_bytes =
        und_training_state_estimate_bytes(self->minibatch.parameter_count, self->iteration_count) +
        und_minibatch_estimate_bytes(&self->minibatch) +
        (self->network->base ? self->network->base->fit_bytes : 0);
    return und_check_memory(stage->memory_bytes, "training", setup->error);
}

static bool report_divergence(train_stage *self, size_t iteration, und_error *error)
{
    self->divergence_iteration = und_larger(iteration, 1);
    return und_fail(error, UND_FAILED,
                    "the loss became non-finite at iteration %zu, and the last valid weights are "
                    "kept; lower optimizer.learning_rate (now %g)",
                    iteration, self->optimizer.learning_rate);
}

static bool validate_weights(train_stage *self, size_t iteration, und_error *error)
{
    und_training_state *state = self->state;
    und_estimate *loss = &state->validation_losses[state->completed_validation_count];
    if (!und_minibatch_compute_held_out_loss(
            &self->minibatch, self->state->arrays[UND_TRAINING_AVERAGE], loss, error))
        return false;
    if (!isfinite(loss->value))
        return report_divergence(self, iteration, error);
    if (self->keep == KEEP_LAST ||
        loss->value <= state->validation_losses[state->best_validation].value) {
        state->best_validation = state->completed_validation_count;
        memcpy(self->state->arrays[UND_TRAINING_BEST_WEIGHTS],
               self->state->arrays[UND_TRAINING_AVERAGE],
               self->minibatch.parameter_count * sizeof(float));
    }
    state->completed_validation_count++;
    return true;
}

/* A function of the saved state alone, so that a resumed run stops at the same iteration. */
static bool has_stopped_early(const train_stage *self)
{
    const size_t best = self->state->best_validation,
                 count = self->state->completed_validation_count;
    return self->stop == STOP_EARLY && count > best + MAX_STALE_VALIDATIONS &&
           (self->validation_iterations[count - 1] - self->validation_iterations[best]) *
                   (double)self->minibatch.batch_size >=
               (double)MAX_STALE_EPOCHS * (double)self->minibatch.data->count;
}

static bool run_iteration(void *instance, size_t index, und_error *error)
{
    train_stage *self = instance;
    if (has_stopped_early(self))
        return true;
    if (index == 0 && self->validation_count && self->validation_iterations[0] == 0 &&
        !validate_weights(self, 0, error))
        return false;
    const und_optimizer_state optimizer_state = {
        .count = self->minibatch.parameter_count,
        .weight_decay_count = self->network->weight_count,
        .network = self->network,
        .weights = self->state->arrays[UND_TRAINING_WEIGHTS],
        .average = self->state->arrays[UND_TRAINING_AVERAGE],
        .momentum = self->state->arrays[UND_TRAINING_MOMENTUM],
        .mean_square = self->state->arrays[UND_TRAINING_MEAN_SQUARE],
        .mean_gradient_norm = &self->state->mean_gradient_norm,
    };
    const und_gradient_sums *sums =
        und_gradient_job_run(self->gradient_job, optimizer_state.weights, index, error);
    if (!sums)
        return false;
    const double inverse_batch_size = 1.0 / self->minibatch.batch_size;
    self->state->losses[index] = inverse_batch_size * sums->loss;
    if (!isfinite(sums->loss) || !und_optimizer_step(&self->optimizer, &optimizer_state, index,
                                                     sums->values, inverse_batch_size))
        return report_divergence(self, index + 1, error);
    if (index + 1 == self->iteration_count)
        und_optimizer_finish(&self->optimizer, &optimizer_state);
    const size_t completed_count = self->state->completed_validation_count;
    return completed_count == self->validation_count ||
           index + 1 < self->validation_iterations[completed_count] ||
           validate_weights(self, index + 1, error);
}

static void init_training(train_stage *self)
{
    self->state = und_training_state_new(self->network, self->minibatch.parameter_count,
                                         self->iteration_count, self->stage->setup.arena);
    und_minibatch_init_parameters(&self->minibatch, self->state->arrays[UND_TRAINING_WEIGHTS]);
    memcpy(self->state->arrays[UND_TRAINING_AVERAGE], self->state->arrays[UND_TRAINING_WEIGHTS],
           self->minibatch.parameter_count * sizeof(float));
    self->gradient_job = und_gradient_job_new(&self->minibatch);
}

static bool write_results(train_stage *self, und_stage *stage)
{
    const und_training_state *state = self->state;
    const und_objective *objective = &self->objective;
    const bool is_validated = state->completed_validation_count &&
                              (self->keep == KEEP_BEST || !self->divergence_iteration);
    const float *kept_weights =
        self->state->arrays[is_validated ? UND_TRAINING_BEST_WEIGHTS : UND_TRAINING_AVERAGE];
    memcpy(self->network->weights, kept_weights,
           self->network->weight_count * sizeof *kept_weights);
    if (objective->set_parameters)
        objective->set_parameters(objective->self, kept_weights + self->network->weight_count);
    if (!und_network_outputs_write(&self->network_outputs, stage) ||
        !und_output_write(self->loss, self->state->losses, stage->setup.error) ||
        !und_objective_write_outputs(objective, stage->outputs, stage->setup.error))
        return false;
    if (!self->validation_count)
        return true;
    const und_estimate nan_estimate = {NAN, NAN};
    const double iteration = is_validated ? self->validation_iterations[state->best_validation]
                                          : self->divergence_iteration - 1.0;
    return und_stage_write_estimates(
               stage, self->test_loss,
               is_validated ? &state->validation_losses[state->best_validation] : &nan_estimate,
               nullptr) &&
           und_stage_write_estimates(stage, self->validation_loss, state->validation_losses,
                                     nullptr) &&
           und_output_write(self->kept_iteration, &iteration, stage->setup.error);
}

static bool run_training(void *instance, und_stage *stage)
{
    train_stage *self = instance;
    if (!und_network_fit_base(self->network, &stage->setup))
        return false;
    init_training(self);
    const und_state_codec codec = und_training_state_get_codec(self->state);
    const und_resumable_loop loop = {.self = self,
                                     .run_iteration = run_iteration,
                                     .iteration_count = self->iteration_count,
                                     .codec = &codec,
                                     .progress_unit = "iterations"};
    und_error loop_error = {};
    const bool ok = und_resumable_loop_run(stage->execution_context, &loop, &loop_error);
    if ((ok || self->divergence_iteration) && !write_results(self, stage))
        return false;
    stage->has_partial_results = self->divergence_iteration > 0;
    if (!ok)
        *stage->setup.error = loop_error;
    return ok && und_score_error_run(&self->score_error, stage);
}

/* Format version 1 stored `weights` as one vector. */
static bool convert_weights(void *instance, und_stage *stage, const und_result *stored)
{
    train_stage *self = instance;
    return und_network_load_weights(self->network, stored, stage->setup.error) &&
           und_network_outputs_write(&self->network_outputs, stage);
}

static const und_param train_params[] = {
    {.key = "objective",
     .type = UND_COMPONENT,
     .kind = UND_OBJECTIVE,
     .offset = offsetof(train_stage, objective_spec),
     .help = "the loss to minimize; by default " UND_DENOISER_OBJECTIVE ", or " UND_KERNEL_OBJECTIVE
             " for a network that outputs a reverse kernel or logits"},
    {.key = "iterations",
     .type = UND_COUNT,
     .offset = offsetof(train_stage, iteration_count),
     .bounds = UND_POSITIVE,
     .max = MAX_ITERATIONS,
     .help = "number of optimizer steps; by default set by the model, or fewer for a small dataset "
             "without held-out rows"},
    {.key = "batch",
     .type = UND_COUNT,
     .offset = offsetof(train_stage, minibatch.batch_size),
     .bounds = UND_POSITIVE,
     .max = MAX_BATCH,
     .help = "examples per optimizer step; by default set by the model"},
    {.key = "optimizer",
     .type = UND_GROUP,
     .offset = offsetof(train_stage, optimizer),
     .table = und_optimizer_params,
     .help = "the optimization method and its hyperparameters"},
    {.key = "keep",
     .type = UND_CHOICE,
     .offset = offsetof(train_stage, keep),
     .choices = (const char *const[]){"last", "best", nullptr},
     .help = "which weights are stored; by default those with the best held-out loss if the data "
             "has enough rows and `iterations` is not given"},
    {.key = "stop",
     .type = UND_CHOICE,
     .offset = offsetof(train_stage, stop),
     .choices = (const char *const[]){"end", "early", nullptr},
     .help = "whether training ends once the held-out loss has stopped improving; by default early "
             "with `keep: best` if `iterations` is not given"},
    {.key = "shards",
     .type = UND_COUNT,
     .offset = offsetof(train_stage, minibatch.shard_count),
     .bounds = UND_POSITIVE,
     .help = "number of parts of a batch that can run in parallel; by default 4, or more for a "
             "large batch"},
    {.key = "reference",
     .type = UND_COMPONENT,
     .kind = UND_MODEL,
     .offset = offsetof(train_stage, reference),
     .help = "the reference model for score_error; by default exact, if available"},
    {.key = "architecture",
     .type = UND_ANY,
     .offset = offsetof(train_stage, architecture),
     .help = "recorded automatically when a `trained` model is trained further"},
    {},
};

const und_stage_type und_train_stage = {
    .name = "train",
    .summary = "fit a network to the data, and store it for later stages",
    .params = train_params,
    .size = sizeof(train_stage),
    .is_training = true,
    .support.state_spaces = UND_SET_OF(UND_REAL_STATE) | UND_SET_OF(UND_CATEGORICAL_STATE),
    .plan = plan_training,
    .run = run_training,
    .convert_output = convert_weights,
};
