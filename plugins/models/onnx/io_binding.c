#include "models/onnx/io_binding.h"

#include <string.h>
#include <undiffuse/data.h>

enum { IMAGE_RANK = 4, TABLE_RANK = 2 };

bool und_onnx_order_inputs(onnx_session *session, const char *const *names, const char *const *keys,
                           const und_setup *setup)
{
    size_t count = session->input_count;
    const onnx_session original = *session;
    const char *graph_names[ONNX_MAX_INPUTS];
    bool is_assigned[ONNX_MAX_INPUTS] = {false};
    for (size_t i = 0; i < count; i++)
        graph_names[i] = original.inputs[i].name;

    for (size_t role = 0; role < ONNX_MAX_INPUTS; role++) {
        if (!names[role])
            continue;
        size_t i = 0;
        while (i < count && strcmp(graph_names[i], names[role]) != 0)
            i++;
        if (i == count)
            return und_refuse(setup, keys[role], "the network has no input \"%s\"; %s", names[role],
                              und_suggest(setup->arena, names[role], graph_names, count));
        if (is_assigned[i] || role >= count)
            return und_refuse(setup, keys[role],
                              "%s = \"%s\": that input is already assigned to another role",
                              keys[role], names[role]);
        is_assigned[i] = true;
        session->inputs[role] = original.inputs[i];
    }
    for (size_t role = 0, i = 0; role < count; role++) {
        if (names[role])
            continue;
        while (is_assigned[i])
            i++;
        session->inputs[role] = original.inputs[i++];
    }
    return true;
}

static const char *format_shape(const onnx_tensor_info *tensor, und_arena *arena)
{
    const char *text = "";
    for (size_t axis = 0; axis < tensor->rank; axis++)
        text = und_format(arena, "%s%s%s", text, axis ? ", " : "",
                          tensor->shape[axis] < 0
                              ? "any"
                              : und_format(arena, "%lld", (long long)tensor->shape[axis]));
    return text;
}

/* Sets tensor->shape to expected->shape, if the graph's declared shape allows it. */
static bool bind_shape(onnx_tensor_info *tensor, const char *role, const onnx_tensor_info *expected,
                       const und_setup *setup)
{
    bool is_compatible = tensor->rank == expected->rank;
    for (size_t axis = 0; is_compatible && axis < tensor->rank; axis++)
        is_compatible = tensor->shape[axis] < 0 || tensor->shape[axis] == expected->shape[axis];
    if (!is_compatible)
        return und_refuse(
            setup, "path",
            "the network's %s \"%s\" has shape [%s], but [%s] is required: the batch, "
            "then %s",
            role, tensor->name, format_shape(tensor, setup->arena),
            format_shape(expected, setup->arena),
            expected->type == ONNX_OTHER ? "one value per example"
                                         : "the data's shape; check `data`");
    memcpy(tensor->shape, expected->shape, sizeof tensor->shape);
    return true;
}

static bool bind_state_shape(onnx_tensor_info *tensor, const char *role, size_t batch_size,
                             const und_setup *setup)
{
    if (tensor->type != ONNX_FLOAT && tensor->type != ONNX_DOUBLE)
        return und_refuse(setup, "path",
                          "the network's %s \"%s\" must be float32 or float64; export it with one "
                          "of those types, and "
                          "check the order of the inputs",
                          role, tensor->name);
    const und_image_shape *image = &setup->data->image;
    onnx_tensor_info expected = {.rank = TABLE_RANK,
                                 .shape = {(int64_t)batch_size, (int64_t)setup->data->dim}};
    if (image->channels && tensor->rank != TABLE_RANK)
        expected = (onnx_tensor_info){.rank = IMAGE_RANK,
                                      .shape = {(int64_t)batch_size, (int64_t)image->channels,
                                                (int64_t)image->rows, (int64_t)image->columns}};
    return bind_shape(tensor, role, &expected, setup);
}

/* Binds [batch_size], optionally followed by axes of length 1. If batch_size = 1, a scalar is also
 * accepted. */
static bool bind_scalar_shape(onnx_tensor_info *tensor, const char *role, size_t batch_size,
                              const und_setup *setup)
{
    if (tensor->type == ONNX_OTHER)
        return und_refuse(setup, "path",
                          "the network's %s \"%s\" must be float32, float64, int32 or int64", role,
                          tensor->name);
    onnx_tensor_info expected = {.type = ONNX_OTHER,
                                 .rank = tensor->rank || batch_size == 1 ? tensor->rank : 1};
    for (size_t axis = 0; axis < expected.rank; axis++)
        expected.shape[axis] = axis ? 1 : (int64_t)batch_size;
    return bind_shape(tensor, role, &expected, setup);
}

static bool bind_symbol_shapes(onnx_session *session, size_t batch_size, size_t logit_count,
                               const und_setup *setup)
{
    onnx_tensor_info *state = &session->inputs[ONNX_STATE], *output = &session->output;
    if (state->type == ONNX_OTHER || (output->type != ONNX_FLOAT && output->type != ONNX_DOUBLE))
        return und_refuse(
            setup, "path",
            "the network's state input \"%s\" must be int32, int64, float32 or float64, and its "
            "output \"%s\" float32 or float64; export it with those types",
            state->name, output->name);
    onnx_tensor_info expected = {
        .rank = TABLE_RANK,
        .shape = {(int64_t)batch_size, (int64_t)setup->data->dim, (int64_t)logit_count}};
    if (!bind_shape(state, "state input", &expected, setup))
        return false;
    expected.rank++;
    return bind_shape(output, "output", &expected, setup);
}

bool und_onnx_bind_shapes(onnx_session *session, size_t batch_size, size_t logit_count,
                          const und_setup *setup)
{
    onnx_tensor_info *inputs = session->inputs;
    return (logit_count
                ? bind_symbol_shapes(session, batch_size, logit_count, setup)
                : bind_state_shape(&inputs[ONNX_STATE], "state input", batch_size, setup)) &&
           (session->input_count <= ONNX_TIME ||
            bind_scalar_shape(&inputs[ONNX_TIME], "time input", batch_size, setup)) &&
           (session->input_count <= ONNX_LABEL ||
            bind_scalar_shape(&inputs[ONNX_LABEL], "label input", batch_size, setup)) &&
           (logit_count || bind_state_shape(&session->output, "output", batch_size, setup));
}
