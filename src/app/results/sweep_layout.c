#include "app/results/sweep_layout.h"

#include <string.h>

enum { BYTES_PER_OBJECT = 1000 }; /* a dataset's header and attributes, roughly */

static size_t get_element_size(const und_output *output)
{
    return output->dtype == UND_FLOAT32 ? sizeof(float) : sizeof(double);
}

void und_unravel_index(size_t point, size_t rank, const size_t *shape, size_t *indices)
{
    for (size_t i = rank; i-- > 0;) {
        indices[i] = point % shape[i];
        point /= shape[i];
    }
}

bool und_axis_is_equal(const und_axis *a, const und_axis *b)
{
    if (!b || a->length != b->length || !a->values != !b->values || !a->labels != !b->labels)
        return false;
    if (!a->values && !a->labels)
        return a->first == b->first;
    for (size_t i = 0; i < a->length; i++)
        if (a->values ? a->values[i] != b->values[i] : strcmp(a->labels[i], b->labels[i]) != 0)
            return false;
    return true;
}

static bool is_same_output(const und_output *a, const und_output *b)
{
    if (!b || a->rank != b->rank || a->dtype != b->dtype)
        return false;
    if (a->units && b->units && strcmp(a->units, b->units) != 0)
        return false;
    for (size_t i = 0; i < a->rank; i++)
        if (strcmp(a->axes[i], b->axes[i]) != 0)
            return false;
    return true;
}

static bool is_shared_axis(const und_sweep_layout *layout, const und_axis *axis)
{
    for (size_t point = 1; point < layout->point_count; point++)
        if (!und_axis_is_equal(axis, und_find_axis(layout->points[point], axis->name)))
            return false;
    return true;
}

static bool is_shared_output(const und_sweep_layout *layout, const und_outputs *shared,
                             const und_output *output)
{
    for (size_t i = 0; i < output->rank; i++)
        if (!und_find_axis(shared, output->axes[i]))
            return false;
    for (size_t point = 1; point < layout->point_count; point++)
        if (!is_same_output(output, und_find_output(layout->points[point], output->name)))
            return false;
    return true;
}

static bool has_attribute(const und_outputs *outputs, und_attribute attribute)
{
    for (size_t i = 0; i < outputs->attribute_count; i++)
        if (strcmp(outputs->attributes[i].key, attribute.key) == 0)
            return strcmp(outputs->attributes[i].text, attribute.text) == 0;
    return false;
}

static bool is_shared_attribute(const und_sweep_layout *layout, und_attribute attribute)
{
    for (size_t point = 1; point < layout->point_count; point++)
        if (!has_attribute(layout->points[point], attribute))
            return false;
    return true;
}

und_outputs *und_sweep_layout_get_shared(const und_sweep_layout *layout, und_arena *arena)
{
    const und_outputs *first = layout->points[0];
    und_outputs *shared = und_outputs_new(arena);
    for (size_t i = 0; i < first->axis_count; i++)
        if (is_shared_axis(layout, &first->axes[i]))
            und_add_axis(shared, first->axes[i]);
    for (size_t i = 0; i < first->output_count; i++)
        if (is_shared_output(layout, shared, first->outputs[i]))
            und_add_output(shared, *first->outputs[i]);
    for (size_t i = 0; i < first->attribute_count; i++)
        if (is_shared_attribute(layout, first->attributes[i]))
            und_add_attribute(shared, first->attributes[i].key, first->attributes[i].text);
    return shared;
}

und_outputs *und_sweep_layout_get_unshared(const und_sweep_layout *layout,
                                           const und_outputs *shared, size_t point,
                                           und_arena *arena)
{
    const und_outputs *declared = layout->points[point];
    const und_outputs swept = {.axis_count = layout->axis_count, .axes = (und_axis *)layout->axes};
    und_outputs *unshared = und_outputs_new(arena);
    for (size_t i = 0; i < declared->axis_count; i++)
        if (!und_find_axis(shared, declared->axes[i].name))
            und_add_axis(unshared, declared->axes[i]);
    for (size_t i = 0; i < declared->output_count; i++) {
        const und_output *output = declared->outputs[i];
        if (und_find_output(shared, output->name))
            continue;
        for (size_t axis = 0; axis < output->rank; axis++)
            und_add_axis(unshared, *und_find_axis(declared, output->axes[axis]));
        und_add_output(unshared, *output);
    }
    for (size_t i = 0; i < declared->attribute_count; i++) {
        und_attribute attribute = declared->attributes[i];
        if (!has_attribute(shared, attribute) && !und_find_axis(&swept, attribute.key))
            und_add_attribute(unshared, attribute.key, attribute.text);
    }
    return unshared;
}

void und_sweep_layout_get_indices(const und_sweep_layout *layout, size_t point, size_t *indices)
{
    size_t lengths[UND_MAX_RANK] = {};
    for (size_t i = 0; i < layout->axis_count; i++)
        lengths[i] = layout->axes[i].length;
    und_unravel_index(point, layout->axis_count, lengths, indices);
}

static bool check_dataset_name(const char *name, und_error *error)
{
    if (!*name || *name == '.' || strpbrk(name, "/ ") ||
        strncmp(name, UND_POINT_PREFIX, strlen(UND_POINT_PREFIX)) == 0)
        return und_fail(error, UND_BAD_INPUT,
                        "\"%s\" is not a valid dataset name; use no space or slash, and start with "
                        "neither a dot nor \"" UND_POINT_PREFIX "\"",
                        name);
    return true;
}

static bool check_output(const und_sweep_layout *layout, const und_outputs *outputs,
                         const und_output *output, und_error *error)
{
    if (und_find_output(outputs, output->name) != output || und_find_axis(outputs, output->name))
        return und_fail(error, UND_BAD_INPUT, "two outputs are both named \"%s\"; request only one",
                        output->name);
    if (layout->axis_count + output->rank > UND_MAX_RANK)
        return und_fail(error, UND_BAD_INPUT,
                        "\"%s\" would have %zu dimensions and the limit is %d; sweep fewer keys",
                        output->name, layout->axis_count + output->rank, UND_MAX_RANK);
    for (size_t i = 0; i < output->rank; i++)
        for (size_t j = 0; j < i; j++)
            if (strcmp(output->axes[i], output->axes[j]) == 0)
                return und_fail(error, UND_BAD_INPUT, "\"%s\" has the dimension \"%s\" twice",
                                output->name, output->axes[i]);
    const char *slash = strchr(output->name, '/');
    return check_dataset_name(slash ? slash + 1 : output->name, error);
}

static bool check_point(const und_sweep_layout *layout, const und_outputs *outputs,
                        und_error *error)
{
    for (size_t i = 0; i < layout->axis_count; i++) {
        const char *key = layout->axes[i].name;
        if (und_find_axis(outputs, key) || und_find_output(outputs, key))
            return und_fail(error, UND_BAD_INPUT,
                            "cannot sweep \"%s\": the name conflicts with this stage's output "
                            "\"%s\"; write a stage for each value",
                            key, key);
    }
    for (size_t i = 0; i < outputs->axis_count; i++)
        if (!check_dataset_name(outputs->axes[i].name, error))
            return false;
    for (size_t i = 0; i < outputs->output_count; i++)
        if (!check_output(layout, outputs, outputs->outputs[i], error))
            return false;
    return true;
}

/* A shared dataset has one header and one set of coordinates, which are counted with the first
 * point. */
static double estimate_point_bytes(const und_outputs *outputs, const und_outputs *shared,
                                   bool is_first_point)
{
    double bytes = 0;
    for (size_t i = 0; i < outputs->axis_count; i++) {
        const und_axis *axis = &outputs->axes[i];
        if (is_first_point || !und_find_axis(shared, axis->name))
            bytes +=
                BYTES_PER_OBJECT + (axis->is_implicit ? 0 : (double)axis->length * sizeof(double));
    }
    for (size_t i = 0; i < outputs->output_count; i++) {
        const und_output *output = outputs->outputs[i];
        bytes += (double)output->count * (double)get_element_size(output);
        if (is_first_point || !und_find_output(shared, output->name))
            bytes += BYTES_PER_OBJECT;
    }
    return bytes;
}

bool und_sweep_layout_check(const und_sweep_layout *layout, double *bytes, und_error *error)
{
    for (size_t i = 0; i < layout->axis_count; i++)
        if (!check_dataset_name(layout->axes[i].name, error))
            return false;
    for (size_t point = 0; point < layout->point_count; point++)
        if (!check_point(layout, layout->points[point], error))
            return false;

    und_arena *scratch = und_arena_new();
    const und_outputs *shared = und_sweep_layout_get_shared(layout, scratch);
    *bytes = (double)(1 + layout->axis_count) * BYTES_PER_OBJECT;
    for (size_t point = 0; point < layout->point_count; point++)
        *bytes += estimate_point_bytes(layout->points[point], shared, point == 0);
    und_arena_free(scratch);
    return true;
}
