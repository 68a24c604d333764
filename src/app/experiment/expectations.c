#include "app/experiment/expectations.h"

#include "app/experiment/output_slice.h"
#include "app/experiment/sweep.h"

#include <math.h>

static bool read_expectation(und_expectation *expectation, und_arena *arena, und_error *error)
{
    const char *example = "as in {value: 3, within: 0.01}";
    if (expectation->node->kind != UND_MAP)
        return und_node_refuse(expectation->node, error, "an expectation for %s must be a map, %s",
                               expectation->output->text, example);
    if (!und_params_read(und_expect_params, expectation->node, "an expectation",
                         &expectation->config, arena, error))
        return false;
    const und_expectation_config *config = &expectation->config;
    bool has_value = config->value.count > 0,
         has_bounds = !isnan(config->at_least) || !isnan(config->at_most);
    return (has_value != has_bounds && has_value != isnan(config->within)) ||
           und_node_refuse(expectation->node, error,
                           "an expectation for %s requires either `value` with `within`, %s, or "
                           "`at_least` or `at_most`",
                           expectation->output->text, example);
}

static size_t count_expectations(const und_node *entry)
{
    return entry->kind == UND_LIST && entry->count > 0 ? entry->count : 1;
}

bool und_expectations_read(und_expectations *expectations, const und_node *map, und_arena *arena,
                           und_error *error)
{
    *expectations = (und_expectations){};
    if (!map)
        return true;
    if (map->kind != UND_MAP)
        return und_node_refuse(map, error,
                               "`expect` must map outputs to expectations, as in {variance: "
                               "{value: 3, within: 0.01}}, not %s",
                               und_sweep_format_label(map, arena));
    size_t total_count = 0;
    for (size_t i = 0; i < map->count; i++)
        total_count += count_expectations(map->items[i]);
    expectations->items = und_alloc(arena, total_count, sizeof(und_expectation));

    for (size_t i = 0; i < map->count; i++) {
        const und_node *entry = map->items[i];
        for (size_t j = 0; j < count_expectations(entry); j++) {
            und_expectation *expectation = &expectations->items[expectations->count++];
            expectation->output = map->keys[i];
            expectation->node =
                entry->kind == UND_LIST && entry->count > 0 ? entry->items[j] : entry;
            if (!read_expectation(expectation, arena, error))
                return false;
        }
    }
    return true;
}

const und_node *und_expectations_write(const und_expectations *expectations, und_arena *arena)
{
    const und_node *map = nullptr;
    const und_expectation *items = expectations->items;
    for (size_t first = 0, end = 0; first < expectations->count; first = end) {
        while (end < expectations->count && items[end].output == items[first].output)
            end++;
        und_node *list = und_node_new(arena, UND_LIST, end - first);
        for (size_t i = first; i < end; i++)
            list->items[i - first] = und_params_write(und_expect_params, &items[i].config, arena);
        map = und_node_with(arena, map, items[first].output->text,
                            list->count == 1 ? list->items[0] : list);
    }
    return map;
}

bool und_expectations_check(const und_expectations *expectations, const und_sweep_layout *layout,
                            und_error *error)
{
    und_arena *arena = und_arena_new();
    bool valid = true;
    for (size_t i = 0; valid && i < expectations->count; i++)
        for (size_t point = 0; valid && point < layout->point_count; point++) {
            und_output_slice slice;
            valid = und_output_slice_select(&expectations->items[i], layout, point, arena, &slice,
                                            error);
        }
    und_arena_free(arena);
    return valid;
}

/* The element that is furthest from meeting an expectation. */
typedef struct expectation_result {
    size_t evaluated_count;
    double excess, value, expected; /* the expectation is met unless `excess` is positive */
    und_output_slice slice;
    size_t element;
} expectation_result;

static void evaluate_point(const und_expectation_config *config, const und_output_slice *slice,
                           const double *values, expectation_result *worst)
{
    for (size_t i = 0; i < slice->count; i++) {
        double value = values[und_output_slice_get_offset(slice, i)];
        double expected = NAN, excess = fmax(config->at_least - value, value - config->at_most);
        if (config->value.count) {
            expected = config->value.values[config->value.count > 1 ? slice->first_value + i : 0];
            excess = fabs(value - expected) - config->within;
        }
        excess = isnan(excess) ? INFINITY : excess;
        if (worst->evaluated_count++ == 0 || excess > worst->excess)
            *worst =
                (expectation_result){worst->evaluated_count, excess, value, expected, *slice, i};
    }
}

static const char *describe_target(const und_expectation_config *config, double expected,
                                   und_arena *arena)
{
    if (config->value.count)
        return und_format(arena, "%.15g within %g", expected, config->within);
    if (isnan(config->at_most))
        return und_format(arena, "at least %.15g", config->at_least);
    return isnan(config->at_least)
               ? und_format(arena, "at most %.15g", config->at_most)
               : und_format(arena, "from %.15g to %.15g", config->at_least, config->at_most);
}

static const char *describe_result(const und_expectation *expectation,
                                   const expectation_result *worst, und_arena *arena)
{
    /* Enough digits to show a difference as small as the tolerance. */
    const double min_digits = 6, max_digits = 17;
    double required_digits = ceil(log10(fabs(worst->value) / expectation->config.within)) + 2;
    int digits = (int)fmin(fmax(required_digits, min_digits), max_digits);
    return und_format(arena, "%s: %s%s is %.*g, expected %s%s",
                      worst->excess > 0 ? "missed" : "met", expectation->output->text,
                      und_output_slice_describe(&worst->slice, worst->element, arena), digits,
                      worst->value, describe_target(&expectation->config, worst->expected, arena),
                      worst->evaluated_count > 1
                          ? und_format(arena, " (the worst of %zu)", worst->evaluated_count)
                          : "");
}

static bool evaluate_expectation(const und_expectation *expectation, const und_sweep_layout *layout,
                                 und_result_writer *writer, const char *stage_name,
                                 expectation_result *worst, und_error *error)
{
    bool ok = true;
    for (size_t point = 0; ok && point < layout->point_count; point++) {
        und_arena *arena = und_arena_new();
        und_output_slice slice;
        und_result result;
        ok = und_output_slice_select(expectation, layout, point, arena, &slice, error) &&
             (!slice.output ||
              und_result_writer_read_output(writer, stage_name, point, expectation->output->text,
                                            arena, &result, error));
        if (ok && slice.output)
            evaluate_point(&expectation->config, &slice, result.values, worst);
        und_arena_free(arena);
    }
    return ok;
}

bool und_expectations_evaluate(const und_expectations *expectations, const und_sweep_layout *layout,
                               und_result_writer *writer, const char *stage_name,
                               size_t *failed_count, und_error *error)
{
    und_arena *arena = und_arena_new();
    const char *lines = "";
    bool ok = true;
    for (size_t i = 0; ok && i < expectations->count; i++) {
        const und_expectation *expectation = &expectations->items[i];
        expectation_result worst = {};
        ok = evaluate_expectation(expectation, layout, writer, stage_name, &worst, error);
        *failed_count += worst.excess > 0;
        lines = und_format(arena, "%s%s%s", lines, i ? "\n" : "",
                           describe_result(expectation, &worst, arena));
    }
    ok = ok &&
         (!*lines || und_result_writer_set_text(writer, stage_name, "expectations", lines, error));
    und_arena_free(arena);
    return ok;
}
