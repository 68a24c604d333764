#include "models/onnx/onnx.h"

#include "models/onnx/external_data.h"
#include "models/onnx/logits.h"

#include <math.h>
#include <string.h>

static const char *const input_keys[ONNX_MAX_INPUTS] = {"state_input", "time_input", "label_input"};

/* Low-dimensional examples use a larger batch, to amortize the overhead of a call. */
enum { MAX_SMALL_DIM = 64, SMALL_DIM_BATCH_SIZE = 256 };
/* An example with more logits than this is run alone, to limit the memory use. */
enum { MAX_BATCHED_LOGITS = 1 << 18 };

static double compute_time_input(const onnx *self, const und_tile *tile, size_t lane)
{
    switch (self->time_convention) {
    case TIME_T:
        return tile->t[lane];
    case TIME_STEP_INDEX:
        return tile->t[lane] - 1;
    case TIME_SIGMA:
        return tile->sigma[lane];
    default:
        return 2 * log(tile->alpha[lane] / tile->sigma[lane]);
    }
}

static size_t count_output_values(const onnx *self, size_t dim)
{
    return self->batch_size * dim * und_larger(self->logit_count, 1);
}

/* Returns the output [example][value] for the lanes from `first`, in the tile's scratch arena, or
 * nullptr on error. The graph takes [example][dim] where a tile is [dim][lane]. */
static double *run_batch(const onnx *self, const und_tile *tile, size_t first, const double *x,
                         und_error *error)
{
    size_t dim = tile->dim, batch_size = self->batch_size;
    double *state = und_take(tile->scratch, batch_size * dim, sizeof *state);
    double *output = und_take(tile->scratch, count_output_values(self, dim), sizeof *output);
    double *times = und_scratch(tile, 1), *labels = und_scratch(tile, 1);
    for (size_t k = 0, lane = first; k < batch_size; k++, lane++) {
        times[k] = self->time_scale * compute_time_input(self, tile, lane);
        labels[k] =
            tile->label[lane] == UND_NO_LABEL ? (double)self->class_count : tile->label[lane];
        for (size_t i = 0; i < dim; i++)
            state[k * dim + i] = x[i * tile->width + lane];
    }

    const double *inputs[] = {state, times, labels};
    return und_onnx_run_session(&self->session, inputs, output, tile->scratch, error) ? output
                                                                                      : nullptr;
}

static double *run_batch_in_callback(const onnx *self, const und_tile *tile, size_t first,
                                     const double *x)
{
    und_error error;
    double *output = run_batch(self, tile, first, x, &error);
    if (!output)
        und_callback_fail("the network %s failed at t = %g: %s", self->path, tile->t[first],
                          error.message);
    return output;
}

static void predict_symbols(const void *fields, const und_tile *tile, const und_symbol_query *query)
{
    const onnx *self = fields;
    const onnx_logit_format format = {self->process, self->logit_count,
                                      self->predicts == PREDICTS_LEAVE_ONE_OUT};
    const size_t symbol_count = und_process_get_symbol_count(self->process);
    for (size_t i = 0; i < tile->dim * symbol_count * tile->width; i++)
        query->probabilities[i] = 1 / (float)symbol_count; /* for padding, and after an error */
    for (size_t first = 0; first < tile->count; first += self->batch_size) {
        const und_mark mark = und_arena_mark(tile->scratch);
        double *logits = run_batch_in_callback(self, tile, first, query->x);
        for (size_t k = 0; logits && k < self->batch_size && first + k < tile->count; k++)
            if (!und_onnx_convert_logits(&format, tile, first + k,
                                         logits + k * tile->dim * self->logit_count, query))
                und_callback_fail("the network %s output NaN or no finite maximum as a site's "
                                  "logits at t = %g; check the exported graph",
                                  self->path, tile->t[first + k]);
        und_arena_rewind(tile->scratch, mark);
    }
}

/* v = alpha z - sigma x_0 (Salimans and Ho 2022), solved for x_0. */
static void convert_v_to_clean(const und_tile *tile, const double *x, double *v)
{
    for (size_t i = 0; i < tile->dim; i++, x += tile->width, v += tile->width)
        for (size_t lane = 0; lane < tile->width; lane++) {
            double alpha = tile->alpha[lane], sigma = tile->sigma[lane];
            v[lane] = (alpha * x[lane] - sigma * v[lane]) / (alpha * alpha + sigma * sigma);
        }
}

static void evaluate_onnx(const void *fields, const und_tile *tile, const und_query *query)
{
    const onnx *self = fields;
    for (size_t first = 0; first < tile->width; first += self->batch_size) {
        const und_mark mark = und_arena_mark(tile->scratch);
        const double *output = run_batch_in_callback(self, tile, first, query->x);
        for (size_t k = 0; k < self->batch_size; k++)
            for (size_t i = 0; i < tile->dim; i++)
                query->out[i * tile->width + first + k] = output ? output[k * tile->dim + i] : NAN;
        und_arena_rewind(tile->scratch, mark);
    }
    if (self->predicts == PREDICTS_V)
        convert_v_to_clean(tile, query->x, query->out);
}

static bool check_process(onnx *self, const und_setup *setup)
{
    const und_process *process = setup->process;
    /* An off-by-one step index would go unnoticed, so a chain has no default. */
    if (self->time_convention == UND_NO_CHOICE && und_is_gaussian_chain(process))
        return und_refuse(setup, nullptr,
                          "`time` is required for a chain: use `time: index` if the network counts "
                          "steps from 0, as diffusers does, or `time: t` if from 1");
    if (self->time_convention == UND_NO_CHOICE)
        self->time_convention = TIME_T;
    if (und_is_jump_process(process) != (self->predicts >= PREDICTS_LOGITS))
        return und_refuse(
            setup, "predicts",
            "predicts = %s does not fit the process; use logits or leave_one_out if, and "
            "only if, the process is `masked` or `uniform`",
            prediction_names[self->predicts]);
    if (und_is_jump_process(process) && self->time_convention == TIME_LOG_SNR)
        return und_refuse(setup, "time",
                          "time = log_snr is infinite at both ends of this process; use `time: t` "
                          "or `time: sigma`");
    if ((und_is_categorical(process) && und_is_chain(process)) ||
        (und_is_nonlinear_sde(process) &&
         (self->predicts != UND_SCORE || self->time_convention != TIME_T)))
        return und_refuse(
            setup, nullptr,
            "an onnx model needs a linear process or a gaussian chain; a nonlinear process works "
            "only with `predicts: score` and `time: t` (got predicts = %s, time = %s)",
            prediction_names[self->predicts], time_convention_names[self->time_convention]);
    if (und_is_chain(process) && self->predicts == UND_VELOCITY)
        return und_refuse(setup, "predicts",
                          "predicts = velocity, but a chain has no velocity; diffusers' "
                          "v_prediction is `predicts: v`");
    return self->time_convention != TIME_STEP_INDEX || und_is_chain(process) ||
           und_refuse(setup, "time",
                      "time = index, but only a chain has a step index; use the `gaussian` "
                      "process, or `time: t` with a time_scale such as 999");
}

static bool check_inputs(onnx *self, const und_setup *setup)
{
    bool has_label = self->session.input_count > ONNX_LABEL;
    if (self->session.input_count <= ONNX_TIME &&
        (!self->logit_count || !self->session.input_count))
        return und_refuse(setup, "path",
                          "the network has no time input (input count %zu); export one that takes, "
                          "and uses, both the state and the time",
                          self->session.input_count);
    if (has_label != (self->class_count != UND_UNSET))
        return und_refuse(setup, "classes",
                          has_label
                              ? "the network has a third input; if it is a label, set `classes`"
                              : "the network has no label input; remove `classes`");
    if (!und_onnx_order_inputs(&self->session, self->input_names, input_keys, setup))
        return false;
    for (size_t i = 0; i < self->session.input_count; i++)
        self->input_names[i] = self->session.inputs[i].name;

    const onnx_tensor_info *time_tensor = &self->session.inputs[ONNX_TIME];
    bool has_integer_times = und_is_chain(setup->process) &&
                             self->time_convention <= TIME_STEP_INDEX &&
                             self->time_scale == trunc(self->time_scale);
    return has_integer_times || self->session.input_count <= ONNX_TIME ||
           (time_tensor->type != ONNX_INT32 && time_tensor->type != ONNX_INT64) ||
           und_refuse(
               setup, "time",
               "the time input \"%s\" is an integer, but time = %s with time_scale = %g gives "
               "non-integer values; use a `gaussian` chain, or export it with a float time",
               time_tensor->name, time_convention_names[self->time_convention], self->time_scale);
}

/* A graph that was exported for a fixed batch is called several times on each tile. */
static size_t resolve_batch_size(onnx *self, const und_setup *setup)
{
    const onnx_tensor_info *state = &self->session.inputs[ONNX_STATE];
    bool has_fixed_batch = state->rank && state->shape[0] > 0 && state->shape[0] <= MAX_BATCH_SIZE;
    const size_t logit_count = setup->data->dim * self->logit_count;
    if (self->batch_size == UND_UNSET)
        self->batch_size = has_fixed_batch                    ? (size_t)state->shape[0]
                           : logit_count > MAX_BATCHED_LOGITS ? 1
                           : und_larger(setup->data->dim, logit_count) <= MAX_SMALL_DIM
                               ? SMALL_DIM_BATCH_SIZE
                               : UND_LANES;
    size_t width = self->batch_size;
    while (width % UND_LANES)
        width += self->batch_size;
    return width;
}

/* The graph may reject a shape that its dynamic dimensions allow, so one batch is run as a test. A
 * second run detects random operators. */
static bool run_test_batch(const onnx *self, size_t width, const und_setup *setup)
{
    und_arena *arena = und_arena_new();
    und_tile tile = und_tile_new(arena, setup->data->dim, width, (und_noise_key){});
    und_instant end_instant = und_process_at(setup->process, setup->process->t_max);
    und_tile_set_time(&tile, &end_instant);
    double *x = und_alloc(arena, tile.dim * width, sizeof *x);
    for (size_t i = 0; i < tile.dim * width; i++)
        x[i] = self->logit_count ? 0 : cos((double)i);
    const double *first = run_batch(self, &tile, 0, x, setup->error);
    const double *second = first ? run_batch(self, &tile, 0, x, setup->error) : nullptr;
    const bool succeeded = second;
    const bool is_random =
        succeeded &&
        memcmp(first, second, count_output_values(self, tile.dim) * sizeof *first) != 0;
    und_arena_free(arena);
    if (is_random)
        return und_refuse(setup, "path",
                          "the network %s gives different outputs for the same input, as active "
                          "Dropout does; export it in inference mode (model.eval() in PyTorch)",
                          self->path);
    return succeeded ||
           und_refuse(setup, "path", "the network fails on this data's shape%s: %s",
                      self->class_count == UND_UNSET ? "" : ", or on the unconditional label",
                      setup->error->message);
}

/* A masked model may have a logit for the mask, which is ignored. */
static size_t count_logits(const onnx *self)
{
    if (!und_is_jump_process(self->process))
        return 0;
    const size_t symbol_count = und_process_get_symbol_count(self->process);
    return symbol_count + (und_has_mask_symbol(self->process) &&
                           self->session.output.shape[2] == (int64_t)symbol_count + 1);
}

bool und_onnx_create_model(void *fields, const und_setup *setup, und_model *model)
{
    onnx *self = fields;
    if (!check_process(self, setup) || !und_onnx_open_session(&self->session, self->path, setup) ||
        !und_onnx_note_inputs(self->path, setup))
        return false;
    self->process = setup->process;
    self->logit_count = count_logits(self);
    if (!check_inputs(self, setup))
        return false;
    model->width = resolve_batch_size(self, setup);
    if (!und_onnx_bind_shapes(&self->session, self->batch_size, self->logit_count, setup) ||
        !run_test_batch(self, model->width, setup))
        return false;

    model->classes = self->class_count == UND_UNSET ? 0 : self->class_count;
    if (self->logit_count) {
        model->predict_symbols = predict_symbols;
        model->support = UND_CATEGORICAL_SUPPORT;
        return true;
    }
    model->predicts = self->predicts == PREDICTS_V ? UND_CLEAN : (und_prediction)self->predicts;
    model->evaluate = evaluate_onnx;
    model->needs_signal = self->predicts == UND_SCORE || self->predicts == UND_NOISE ||
                          self->time_convention == TIME_LOG_SNR;
    return true;
}
