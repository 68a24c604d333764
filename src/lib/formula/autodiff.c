/* Automatic differentiation: reverse mode for the gradient of one output, and forward mode for the
 * derivatives of many outputs. Each costs a small multiple of one evaluation. */
#include "lib/formula/autodiff.h"

#include "lib/formula/bytecode.h"
#include "lib/formula/parser.h"

#include <string.h>

/* Sets adjoints[i] to the node for the derivative of `output_node` with respect to node i, for each
 * i up to `output_node`. */
static void backpropagate(und_expression_graph *graph, size_t output_node, size_t *adjoints)
{
    adjoints[output_node] = UND_ONE_NODE;
    for (size_t index = output_node; index > UND_ONE_NODE; index--) {
        if (adjoints[index] == UND_ZERO_NODE)
            continue;
        und_expression_node node = graph->nodes[index];
        const und_operation_info *info = &und_operations[node.operation];
        for (size_t operand_index = 0; operand_index < info->arity; operand_index++) {
            size_t operand = operand_index ? node.b : node.a;
            if (!(graph->nodes[operand].dependencies & UND_USES_POSITION))
                continue;
            size_t partial =
                und_graph_parse_derivative(graph, info->derivatives[operand_index], index);
            size_t contribution =
                und_graph_add_operation(graph, UND_OP_MULTIPLY, adjoints[index], partial);
            adjoints[operand] =
                und_graph_add_operation(graph, UND_OP_ADD, adjoints[operand], contribution);
        }
    }
}

static size_t get_partial_derivative(und_expression_graph *graph, size_t output_node,
                                     const size_t *adjoints, size_t axis)
{
    size_t coordinate = und_graph_add_leaf(graph, UND_OP_COORDINATE, axis);
    return coordinate <= output_node ? adjoints[coordinate] : UND_ZERO_NODE;
}

const und_formula *und_formula_with_gradient(const und_formula *formula, und_arena *arena)
{
    und_expression_graph graph = und_graph_copy(und_formula_get_graph(formula), arena);
    size_t *adjoints = und_alloc(arena, graph.count, sizeof *adjoints);
    size_t *output_nodes = und_alloc(arena, 1 + graph.dim, sizeof *output_nodes);
    output_nodes[0] = und_formula_get_output_nodes(formula)[0];
    backpropagate(&graph, output_nodes[0], adjoints);
    for (size_t axis = 0; axis < graph.dim; axis++)
        output_nodes[1 + axis] = get_partial_derivative(&graph, output_nodes[0], adjoints, axis);
    return und_formula_compile(&graph, output_nodes, 1 + graph.dim);
}

const und_formula *und_formula_with_divergence(const und_formula *formula, und_arena *arena)
{
    und_expression_graph graph = und_graph_copy(und_formula_get_graph(formula), arena);
    size_t *adjoints = und_alloc(arena, graph.count, sizeof *adjoints);
    size_t *output_nodes = und_alloc(arena, graph.dim + 1, sizeof *output_nodes);
    for (size_t axis = 0; axis < graph.dim; axis++) {
        size_t output_node = output_nodes[axis] = und_formula_get_output_nodes(formula)[axis];
        memset(adjoints, 0, (output_node + 1) * sizeof *adjoints);
        backpropagate(&graph, output_node, adjoints);
        size_t partial = get_partial_derivative(&graph, output_node, adjoints, axis);
        output_nodes[graph.dim] =
            und_graph_add_operation(&graph, UND_OP_ADD, output_nodes[graph.dim], partial);
    }
    return und_formula_compile(&graph, output_nodes, graph.dim + 1);
}

void und_graph_differentiate(und_expression_graph *graph, const size_t *nodes, size_t count,
                             size_t variable, size_t *derivatives)
{
    size_t last_node = variable;
    for (size_t i = 0; i < count; i++)
        last_node = nodes[i] > last_node ? nodes[i] : last_node;
    und_arena *scratch = und_arena_new();
    size_t *tangents = und_alloc(scratch, last_node + 1, sizeof *tangents);
    bool *is_needed = und_alloc(scratch, last_node + 1, sizeof *is_needed);
    for (size_t i = 0; i < count; i++)
        is_needed[nodes[i]] = true;
    for (size_t index = last_node; index > variable; index--)
        if (is_needed[index])
            is_needed[graph->nodes[index].a] = is_needed[graph->nodes[index].b] = true;

    tangents[variable] = UND_ONE_NODE;
    for (size_t index = variable + 1; index <= last_node; index++) {
        const und_expression_node node = graph->nodes[index];
        const und_operation_info *info = &und_operations[node.operation];
        for (size_t operand = 0; is_needed[index] && operand < info->arity; operand++) {
            const size_t tangent = tangents[operand ? node.b : node.a];
            if (tangent == UND_ZERO_NODE)
                continue;
            const size_t partial =
                und_graph_parse_derivative(graph, info->derivatives[operand], index);
            tangents[index] = und_graph_add_operation(
                graph, UND_OP_ADD, tangents[index],
                und_graph_add_operation(graph, UND_OP_MULTIPLY, tangent, partial));
        }
    }
    for (size_t i = 0; i < count; i++)
        derivatives[i] = tangents[nodes[i]];
    und_arena_free(scratch);
}

const und_formula *und_formula_with_time_derivatives(const und_formula *formula, und_arena *arena)
{
    und_expression_graph graph = und_graph_copy(und_formula_get_graph(formula), arena);
    const size_t count = und_formula_count(formula);
    size_t *output_nodes = und_alloc(arena, 2 * count, sizeof *output_nodes);
    memcpy(output_nodes, und_formula_get_output_nodes(formula), count * sizeof *output_nodes);
    und_graph_differentiate(&graph, output_nodes, count, und_graph_add_leaf(&graph, UND_OP_TIME, 0),
                            output_nodes + count);
    return und_formula_compile(&graph, output_nodes, 2 * count);
}
