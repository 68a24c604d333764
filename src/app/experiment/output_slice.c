#include "app/experiment/output_slice.h"

#include "app/experiment/sweep.h"

#include <math.h>
#include <string.h>

/* The relative tolerance for matching a coordinate, so that 0.3333333 matches 1/3. */
static constexpr double coordinate_tolerance = 1e-6;

typedef struct slice_builder {
    const und_expectation *expectation;
    und_output_slice *slice;
    bool is_selected[2 * UND_MAX_RANK];
    und_arena *arena;
    und_error *error;
} slice_builder;

static double get_coordinate(const und_axis *axis, size_t index)
{
    return axis->values ? axis->values[index] : (double)(axis->first + index);
}

static const char *format_coordinate(const und_axis *axis, size_t index, und_arena *arena)
{
    return axis->labels ? axis->labels[index]
                        : und_format(arena, "%.9g", get_coordinate(axis, index));
}

/* Whether `axis` is a time, step or iteration axis, whose last element is the final result. */
static bool is_series_axis(const und_axis *axis)
{
    return strstr(axis->name, "time") || strstr(axis->name, "step") ||
           strstr(axis->name, "iteration");
}

static bool find_label(const slice_builder *self, const und_axis *axis, const und_node *requested,
                       size_t *index)
{
    const char *label = und_sweep_format_label(requested, self->arena);
    for (*index = 0; *index < axis->length; ++*index)
        if (strcmp(axis->labels[*index], label) == 0)
            return true;
    return und_node_refuse(requested, self->error, "there is no %s \"%s\"; %s", axis->name, label,
                           und_suggest(self->arena, label, axis->labels, axis->length));
}

static bool find_number(const slice_builder *self, const und_axis *axis, const und_node *requested,
                        size_t *index)
{
    double value;
    if (!und_node_real(requested, &value, self->error))
        return false;
    *index = (size_t)fmin(fmax(value - (double)axis->first, 0), (double)axis->length - 1);
    for (size_t i = 0; axis->values && i < axis->length; i++)
        if (fabs(axis->values[i] - value) < fabs(axis->values[*index] - value))
            *index = i;
    double tolerance = axis->values ? coordinate_tolerance * fabs(value) : 0;
    return fabs(get_coordinate(axis, *index) - value) <= tolerance ||
           und_node_refuse(requested, self->error, "%s has no %s %s; the nearest is %s%s",
                           self->expectation->output->text, axis->name, requested->text,
                           format_coordinate(axis, *index, self->arena),
                           strcmp(axis->name, "time") == 0 ? ", or add it to record.times" : "");
}

static bool select_coordinate(slice_builder *self, size_t axis_index, const und_node *requested)
{
    const und_axis *axis = self->slice->axes[axis_index];
    self->is_selected[axis_index] = true;
    self->slice->extent[axis_index] = 1;
    return (axis->labels ? find_label : find_number)(self, axis, requested,
                                                     &self->slice->first[axis_index]);
}

/* Applies the entries of `at` that name axes with index >= `first_axis`. Once the output is known,
 * rejects an entry that names no axis. */
static bool select_named_coordinates(slice_builder *self, const und_node *at, size_t first_axis)
{
    const und_output_slice *slice = self->slice;
    const size_t rank = slice->rank;
    const char *names[2 * UND_MAX_RANK];
    for (size_t i = 0; i < rank; i++)
        names[i] = slice->axes[i]->name;
    for (size_t i = 0; i < at->count; i++) {
        const char *name = at->keys[i]->text;
        size_t axis_index = 0;
        while (axis_index < rank && strcmp(names[axis_index], name) != 0)
            axis_index++;
        if (axis_index == rank && slice->output)
            return und_node_refuse(at->keys[i], self->error, "%s has no axis \"%s\"; %s",
                                   slice->output->name, name,
                                   rank ? und_suggest(self->arena, name, names, rank)
                                        : "it is a scalar, so remove `at`");
        if (axis_index >= first_axis && axis_index < rank &&
            !select_coordinate(self, axis_index, at->items[i]))
            return false;
    }
    return true;
}

/* An `at` that is not a map is a coordinate on the output's series axis, or else the value of the
 * only swept key. */
static bool select_unnamed_coordinate(slice_builder *self, const und_node *at)
{
    const und_output_slice *slice = self->slice;
    for (size_t axis_index = slice->sweep_rank; axis_index < slice->rank; axis_index++)
        if (is_series_axis(slice->axes[axis_index]))
            return select_coordinate(self, axis_index, at);
    if (slice->sweep_rank == 1 || slice->rank == 1)
        return select_coordinate(self, 0, at);
    return und_node_refuse(at, self->error,
                           "%s has no time axis; name the axis or swept key, as in at: {KEY: %s}",
                           slice->output->name, und_sweep_format_label(at, self->arena));
}

static bool find_output(const slice_builder *self, const und_outputs *outputs)
{
    const und_node *name = self->expectation->output;
    self->slice->output = und_find_output(outputs, name->text);
    if (self->slice->output)
        return true;
    const char **names = und_alloc(self->arena, outputs->output_count, sizeof(char *));
    for (size_t i = 0; i < outputs->output_count; i++)
        names[i] = outputs->outputs[i]->name;
    und_node_refuse(name, self->error, "this stage has no output \"%s\"; %s", name->text,
                    und_suggest(self->arena, name->text, names, outputs->output_count));
    return false;
}

static void add_axis(und_output_slice *slice, const und_axis *axis)
{
    slice->axes[slice->rank] = axis;
    slice->extent[slice->rank++] = axis->length;
}

/* Returns false if `point` is outside the slice's swept axes. Otherwise sets its index among the
 * selected points, and their count. */
static bool locate_point(und_output_slice *slice, size_t point, size_t *selected_index,
                         size_t *selected_count)
{
    *selected_index = 0;
    *selected_count = 1;
    for (size_t i = slice->sweep_rank; i-- > 0; point /= slice->axes[i]->length) {
        size_t index = point % slice->axes[i]->length;
        if (index < slice->first[i] || index >= slice->first[i] + slice->extent[i])
            return false;
        *selected_index += (index - slice->first[i]) * *selected_count;
        *selected_count *= slice->extent[i];
    }
    return true;
}

static size_t count_elements(const und_output_slice *slice)
{
    size_t count = 1;
    for (size_t i = slice->sweep_rank; i < slice->rank; i++)
        count *= slice->extent[i];
    return count;
}

/* A `value` list matches the last elements of the series axes if its length allows, and otherwise
 * the full series. In both cases it covers either one sweep point or all selected points. */
static bool match_value_list(slice_builder *self, size_t selected_index, size_t selected_count)
{
    und_output_slice *slice = self->slice;
    und_output_slice full_series = *slice;
    for (size_t i = slice->sweep_rank; i < slice->rank; i++)
        if (!self->is_selected[i] && is_series_axis(slice->axes[i])) {
            slice->first[i] = slice->axes[i]->length - 1;
            slice->extent[i] = 1;
        }
    size_t value_count = self->expectation->config.value.count;
    size_t final_count = count_elements(slice), full_count = count_elements(&full_series);
    if (value_count > 1 && value_count != final_count &&
        value_count != final_count * selected_count)
        *slice = full_series;
    slice->count = count_elements(slice);
    slice->first_value =
        value_count == slice->count * selected_count ? selected_index * slice->count : 0;
    return value_count <= 1 || value_count == slice->count ||
           value_count == slice->count * selected_count ||
           und_node_refuse(
               und_node_get(self->expectation->node, "value"), self->error,
               "`value` has %zu values, but %s has %zu%s%s; provide that many, or one for all, or "
               "select fewer with `at`",
               value_count, slice->output->name, full_count,
               full_count > final_count
                   ? und_format(self->arena, " (%zu at the end of the series)", final_count)
                   : "",
               selected_count > 1
                   ? und_format(self->arena, " at each of %zu points", selected_count)
                   : "");
}

bool und_output_slice_select(const und_expectation *expectation, const und_sweep_layout *layout,
                             size_t point, und_arena *arena, und_output_slice *slice,
                             und_error *error)
{
    *slice = (und_output_slice){.sweep_rank = layout->axis_count};
    slice_builder self = {
        .expectation = expectation, .slice = slice, .arena = arena, .error = error};
    for (size_t i = 0; i < layout->axis_count; i++)
        add_axis(slice, &layout->axes[i]);

    /* Applies the swept keys first, because an unselected point need not have the output. */
    const und_node *at = expectation->config.at;
    bool has_axis_names = at && at->kind == UND_MAP;
    size_t selected_index, selected_count;
    if (has_axis_names && !select_named_coordinates(&self, at, 0))
        return false;
    if (!locate_point(slice, point, &selected_index, &selected_count))
        return true;

    if (!find_output(&self, layout->points[point]))
        return false;
    for (size_t i = 0; i < slice->output->rank; i++)
        add_axis(slice, und_find_axis(layout->points[point], slice->output->axes[i]));
    if (at && !(has_axis_names ? select_named_coordinates(&self, at, slice->sweep_rank)
                               : select_unnamed_coordinate(&self, at)))
        return false;
    if (!locate_point(slice, point, &selected_index, &selected_count)) {
        slice->output = nullptr;
        return true;
    }
    for (size_t i = slice->sweep_rank; i-- > 0; point /= slice->axes[i]->length)
        slice->first[i] = point % slice->axes[i]->length;
    return match_value_list(&self, selected_index, selected_count);
}

static size_t get_axis_index(const und_output_slice *slice, size_t element, size_t axis)
{
    if (axis < slice->sweep_rank)
        return slice->first[axis];
    for (size_t inner_axis = axis + 1; inner_axis < slice->rank; inner_axis++)
        element /= slice->extent[inner_axis];
    return slice->first[axis] + element % slice->extent[axis];
}

size_t und_output_slice_get_offset(const und_output_slice *slice, size_t element)
{
    size_t offset = 0;
    for (size_t i = slice->sweep_rank; i < slice->rank; i++)
        offset = offset * slice->axes[i]->length + get_axis_index(slice, element, i);
    return offset;
}

const char *und_output_slice_describe(const und_output_slice *slice, size_t element,
                                      und_arena *arena)
{
    const char *text = "";
    for (size_t i = 0; i < slice->rank; i++) {
        const und_axis *axis = slice->axes[i];
        if (axis->length > 1)
            text = und_format(arena, "%s%s%s=%s", text, *text ? ", " : " at ", axis->name,
                              format_coordinate(axis, get_axis_index(slice, element, i), arena));
    }
    return text;
}
