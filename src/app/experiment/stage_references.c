#include "app/experiment/stage_references.h"

#include "app/plugin_host/param_walk.h"

typedef struct reference_visitor {
    bool (*visit)(void *context, und_stage_reference reference);
    void *context;
} reference_visitor;

static bool visit_row(void *context, const und_param *table, const und_param *row,
                      const und_node *map)
{
    const reference_visitor *visitor = context;
    if (row->type != UND_STAGE_REFERENCE)
        return true;
    const und_param *file_row = und_params_find_row(table, UND_RESULT_FILE_KEY);
    bool is_external = file_row && file_row->type == UND_PATH && und_node_get(map, file_row->key);
    return visitor->visit(visitor->context, (und_stage_reference){map, row->key, is_external});
}

bool und_visit_stage_references(const und_registry *registry, const und_stage_type *type,
                                const und_node *stage,
                                bool (*visit)(void *context, und_stage_reference reference),
                                void *context, und_arena *arena)
{
    reference_visitor visitor = {visit, context};
    const und_param_walk walk = {registry, arena, visit_row, &visitor};
    const und_param *type_params = und_params_flatten(type->params, arena);
    for (const und_param *row = type_params; row->key; row++)
        if (und_node_get(stage, row->key) && !visit_row(&visitor, type_params, row, stage))
            return false;
    const und_param table[] = {
        {.key = "common", .type = UND_INCLUDE, .table = und_common_stage_params},
        {.key = "own", .type = UND_INCLUDE, .table = type_params},
        {},
    };
    const und_node *model = und_node_get(stage, "model");
    return (!model || und_walk_component(&walk, UND_MODEL, model)) &&
           und_walk_params(&walk, table, stage);
}

static bool stop_at_internal_reference(void *found, und_stage_reference reference)
{
    if (!reference.is_external)
        *(und_stage_reference *)found = reference;
    return reference.is_external;
}

und_stage_reference und_find_internal_reference(const und_registry *registry, und_kind kind,
                                                const und_node *spec, und_arena *arena)
{
    und_stage_reference found = {};
    reference_visitor visitor = {stop_at_internal_reference, &found};
    if (spec)
        und_walk_component(&(und_param_walk){registry, arena, visit_row, &visitor}, kind, spec);
    return found;
}

bool und_stage_type_has_references(const und_stage_type *type, und_arena *arena)
{
    for (const und_param *row = und_params_flatten(type->params, arena); row->key; row++)
        if (row->type == UND_STAGE_REFERENCE)
            return true;
    return false;
}
