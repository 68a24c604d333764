#include "app/report/json.h"

#include "app/io/sanitize.h"
#include "app/report/summary/summary_values.h"

#include <jansson.h>
#include <math.h>
#include <stdlib.h>

enum { MAX_VALUES = 4096, INDENT = 2 };

static json_t *make_json_string(und_arena *arena, const char *value)
{
    return json_string(und_text_sanitize_lines(arena, value));
}

/* JSON has neither NaN nor infinity. */
static json_t *make_json_number(double value, bool is_integer)
{
    const double max_exact_integer = 0x1p53;
    if (is_integer && fabs(value) <= max_exact_integer)
        return json_integer((json_int_t)value);
    return isfinite(value) ? json_real(value) : json_null();
}

static void set_member(und_arena *arena, json_t *object, const char *key, json_t *value)
{
    json_object_set_new(object, und_text_sanitize(arena, key), value);
}

static json_t *convert_coordinate(und_stage_view *view, const und_dataset_info *axis, size_t index)
{
    if (axis->labels)
        return make_json_string(view->arena, axis->labels[index]);
    const double *value = und_stage_view_read_slice(view, und_dataset_view_make(axis, 0), index);
    return make_json_number(value ? *value : NAN, axis->is_integer);
}

static json_t *convert_attributes(und_arena *arena, const und_group_info *group)
{
    json_t *object = json_object();
    for (size_t i = 0; group && i < group->attribute_count; i++) {
        const und_attribute_value *attribute = &group->attributes[i];
        double value = strtod(attribute->text, nullptr);
        set_member(arena, object, attribute->key,
                   attribute->is_number ? make_json_number(value, value == rint(value))
                                        : make_json_string(arena, attribute->text));
    }
    return object;
}

/* Converts the axes from `depth` on to nested arrays, advancing *next_value past the values used.
 */
static json_t *convert_array(und_arena *arena, const und_dataset_info *info, size_t depth,
                             const double **next_value)
{
    if (depth == info->rank) {
        double value = *(*next_value)++;
        return info->labels ? make_json_string(arena, info->labels[(size_t)value])
                            : make_json_number(value, info->is_integer);
    }
    json_t *list = json_array();
    for (size_t i = 0; i < info->shape[depth]; i++)
        json_array_append_new(list, convert_array(arena, info, depth + 1, next_value));
    return list;
}

static json_t *convert_dataset(und_stage_view *view, const und_dataset_info *info)
{
    und_arena *arena = view->arena;
    json_t *axes = json_array(), *shape = json_array();
    for (size_t i = 0; i < info->rank; i++) {
        json_array_append_new(axes, make_json_string(arena, info->axes[i]->name));
        json_array_append_new(shape, make_json_number((double)info->shape[i], true));
    }
    json_t *object =
        json_pack("{so so so so}", "long_name", make_json_string(arena, info->long_name), "units",
                  make_json_string(arena, info->units), "axes", axes, "shape", shape);
    if (info->count == 0 || info->count > MAX_VALUES || view->failed)
        return object;
    const double *values =
        und_result_reader_read_values(view->reader, info, nullptr, nullptr, arena, view->error);
    view->failed = !values;
    if (values)
        set_member(arena, object, "values", convert_array(arena, info, 0, &values));
    return object;
}

static json_t *convert_group(und_stage_view *view, const und_group_info *group)
{
    json_t *datasets_json = json_object();
    for (size_t i = 0; i < group->dataset_count; i++)
        if (!group->datasets[i].has_implicit_coordinates)
            set_member(view->arena, datasets_json, group->datasets[i].name,
                       convert_dataset(view, &group->datasets[i]));
    return json_pack("{so so}", "attributes", convert_attributes(view->arena, group), "datasets",
                     datasets_json);
}

static json_t *convert_summary_value(und_stage_view *view, const und_summary_value *item)
{
    und_arena *arena = view->arena;
    json_t *coordinates = json_object();
    for (size_t i = 0; i < item->axis_index_count; i++) {
        und_axis_index axis_index = item->axis_indices[i];
        set_member(arena, coordinates, axis_index.axis->name,
                   convert_coordinate(view, axis_index.axis, axis_index.index));
    }
    return json_pack(
        "{so so ss* so so so so so so}", "output", make_json_string(arena, item->output->name),
        "at", coordinates, "digest", item->aggregate_label, "value",
        make_json_number(item->value, false), "se", make_json_number(item->se, false), "exact",
        make_json_number(item->exact, false), "floor", make_json_number(item->floor, false), "bias",
        make_json_number(item->bias, false), "bias_se", make_json_number(item->bias_se, false));
}

static json_t *convert_stage(und_stage_view *view)
{
    json_t *summary = json_array(), *expectations = json_array(), *points = json_object();
    und_summary_value_list values = und_summary_collect_values(view, view->point_count);
    for (size_t i = 0; i < values.count; i++)
        json_array_append_new(summary, convert_summary_value(view, &values.items[i]));

    const und_expectation_result *results;
    for (size_t i = 0, count = und_stage_view_parse_expectations(view, &results); i < count; i++)
        json_array_append_new(
            expectations, json_pack("{sb ss}", "met", results[i].is_met, "text", results[i].text));

    for (size_t point = 0; point < view->point_count; point++) {
        const und_group_info *point_group = und_stage_view_get_point_group(view, point);
        if (point_group)
            set_member(view->arena, points, point_group->name, convert_group(view, point_group));
    }
    json_t *stage =
        json_pack("{ss so so}", "do", view->kind, "summary", summary, "expectations", expectations);
    json_object_update_new(stage, convert_group(view, view->group));
    set_member(view->arena, stage, "points", points);
    return stage;
}

const char *und_run_view_format_json(const und_run_view *run, und_arena *arena)
{
    json_t *root = convert_attributes(arena, run->root), *stages = json_object();
    bool failed = false;
    for (size_t i = 0; i < run->stage_count && !failed; i++) {
        set_member(arena, stages, run->stages[i].name, convert_stage(&run->stages[i]));
        failed = run->stages[i].failed;
    }
    set_member(arena, root, "provenance", convert_attributes(arena, run->provenance));
    set_member(arena, root, "stages", stages);
    char *serialized = failed ? nullptr : json_dumps(root, JSON_INDENT(INDENT) | JSON_ENSURE_ASCII);
    json_decref(root);
    und_defer(arena, free, serialized);
    return serialized;
}
