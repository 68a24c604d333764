#include "lib/formula/variable_use.h"

#include "lib/formula/bytecode.h"

bool und_formula_uses_coordinates(const und_formula *formula, size_t first, size_t count)
{
    const und_expression_graph *graph = und_formula_get_graph(formula);
    und_arena *arena = und_arena_new();
    const size_t *last_readers = und_formula_find_last_readers(formula, arena);
    bool is_used = false;
    for (size_t index = 0; index < graph->count; index++) {
        const und_expression_node *node = &graph->nodes[index];
        is_used |= last_readers[index] && node->operation == UND_OP_COORDINATE &&
                   (size_t)node->value >= first && (size_t)node->value < first + count;
    }
    und_arena_free(arena);
    return is_used;
}
