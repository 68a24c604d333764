#include "app/sampler/stop_condition.h"

const und_stop_condition *und_stop_condition_read(const und_node *node, const und_setup *setup)
{
    if (node->kind != UND_SCALAR) {
        und_node_refuse(node, setup->error,
                        "stop must be one formula, not a list or mapping; combine conditions with "
                        "max, as in \"max(x1 - 1, -1 - x1)\"");
        return nullptr;
    }
    const und_formula *level =
        und_formula_read(node, setup->data->dim, true, setup->arena, setup->error);
    if (!level)
        return nullptr;
    if (und_formula_has_state_jumps(level)) {
        und_node_refuse(node, setup->error,
                        "stop applies `step` or `sign` to the state, so crossings within a step "
                        "cannot be detected; write a continuous formula such as \"x1 - 1\", and "
                        "combine conditions with max (either) or min (both)");
        return nullptr;
    }
    und_stop_condition condition = {
        .level_and_gradient = und_formula_with_gradient(level, setup->arena), .data = setup->data};
    const und_formula *gradient =
        und_formula_select(condition.level_and_gradient, 1, setup->data->dim, 1, setup->arena);
    if (!setup->data->scale && !und_formula_reach(gradient) && !und_formula_uses_time(gradient))
        condition.affine_level = level;
    return und_copy(setup->arena, &condition, 1, sizeof condition);
}

double *und_stop_condition_evaluate(const und_stop_condition *condition, const und_tile *tile,
                                    const double *x)
{
    const double *scale = condition->data->scale;
    double *values = und_scratch(tile, 1 + tile->dim);
    if (scale) {
        double *original_x = und_scratch(tile, tile->dim);
        und_data_to_own_units(condition->data, tile->width, x, original_x);
        x = original_x;
    }
    und_formula_evaluate(condition->level_and_gradient, tile, x, values);
    for (size_t i = 0; scale && i < tile->dim; i++) {
        double *derivative = values + (1 + i) * tile->width;
        und_scale(tile->width, scale[i], derivative, derivative);
    }
    return values;
}
