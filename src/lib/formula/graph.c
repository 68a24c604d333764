#include "lib/formula/graph.h"

#include <undiffuse/vector_math.h>

enum { INITIAL_CAPACITY = 64, MAX_EXPANDED_POWER = 64 };

static uint64_t cast_double_to_bits(double value)
{
    return (und_double_bits){.value = value}.bits;
}

/* The bucket that holds the node, or the empty one where it belongs. */
static size_t *find_bucket(const und_expression_graph *graph, const und_expression_node *node)
{
    const uint64_t golden_ratio_multiplier = 0x9e3779b97f4a7c15U;
    const uint64_t words[] = {node->operation, node->a, node->b, cast_double_to_bits(node->value),
                              0};
    uint64_t hash = 0;
    for (size_t i = 0; i < sizeof words / sizeof *words; i++)
        hash = (hash ^ (hash >> 32) ^ words[i]) * golden_ratio_multiplier;

    for (hash >>= 32;; hash++) {
        size_t *bucket = &graph->buckets[hash % (2 * graph->capacity)];
        if (!*bucket)
            return bucket;
        const und_expression_node *other = &graph->nodes[*bucket - 1];
        if (other->operation == node->operation && other->a == node->a && other->b == node->b &&
            cast_double_to_bits(other->value) == cast_double_to_bits(node->value))
            return bucket;
    }
}

static void reallocate_graph(und_expression_graph *graph, size_t capacity)
{
    const und_expression_node *old_nodes = graph->nodes;
    graph->capacity = capacity;
    graph->nodes = und_alloc(graph->arena, capacity, sizeof *old_nodes);
    graph->buckets = und_alloc(graph->arena, 2 * capacity, sizeof *graph->buckets);
    for (size_t i = 0; i < graph->count; i++) {
        graph->nodes[i] = old_nodes[i];
        *find_bucket(graph, &old_nodes[i]) = i + 1;
    }
}

static size_t intern_node(und_expression_graph *graph, und_expression_node node)
{
    if (graph->count == graph->capacity)
        reallocate_graph(graph, graph->capacity ? 2 * graph->capacity : INITIAL_CAPACITY);
    size_t *bucket = find_bucket(graph, &node);
    if (!*bucket) {
        graph->nodes[graph->count++] = node;
        *bucket = graph->count;
    }
    return *bucket - 1;
}

und_expression_graph und_graph_new(size_t dim, und_arena *arena)
{
    und_expression_graph graph = {.arena = arena, .dim = dim};
    und_graph_add_leaf(&graph, UND_OP_CONSTANT, 0);
    und_graph_add_leaf(&graph, UND_OP_CONSTANT, 1);
    return graph;
}

und_expression_graph und_graph_copy(const und_expression_graph *graph, und_arena *arena)
{
    und_expression_graph copy = *graph;
    copy.arena = arena;
    reallocate_graph(&copy, copy.capacity);
    return copy;
}

size_t und_graph_add_leaf(und_expression_graph *graph, und_operation operation, double value)
{
    und_expression_node node = {.operation = operation,
                                .value = value == 0 ? 0 : value}; /* never -0 */
    if (operation != UND_OP_CONSTANT)
        node.dependencies = operation == UND_OP_TIME ? UND_USES_TIME : UND_USES_POSITION;
    return intern_node(graph, node);
}

static size_t fold_constants(und_expression_graph *graph, und_operation operation, double a,
                             double b)
{
    double rows[3][UND_LANES];
    und_fill(UND_LANES, a, rows[0]);
    und_fill(UND_LANES, b, rows[1]);
    und_operation_apply(operation, UND_LANES, (und_operand){.values = rows[0]},
                        (und_operand){.values = rows[1]}, rows[2]);
    return und_graph_add_leaf(graph, UND_OP_CONSTANT, rows[2][0]);
}

/* For an exponent that is a multiple of 1/2. */
static size_t expand_power(und_expression_graph *graph, size_t base, double exponent)
{
    if (exponent < 0)
        return und_graph_add_operation(graph, UND_OP_DIVIDE, UND_ONE_NODE,
                                       expand_power(graph, base, -exponent));
    size_t product = exponent == floor(exponent)
                         ? UND_ONE_NODE
                         : und_graph_add_operation(graph, UND_OP_SQRT, base, UND_ZERO_NODE);
    for (unsigned remaining = (unsigned)exponent; remaining; remaining /= 2) {
        if (remaining % 2)
            product = und_graph_add_operation(graph, UND_OP_MULTIPLY, product, base);
        base = und_graph_add_operation(graph, UND_OP_MULTIPLY, base, base);
    }
    return product;
}

/* Returns a cheaper equivalent node, or SIZE_MAX. Commutative operands are sorted by index. */
static size_t simplify_operation(und_expression_graph *graph, und_operation operation, size_t a,
                                 size_t b)
{
    und_expression_node second = graph->nodes[b];
    bool is_second_constant = second.operation == UND_OP_CONSTANT;
    if (operation == UND_OP_MULTIPLY && a == UND_ZERO_NODE)
        return a;
    if ((operation == UND_OP_ADD && a == UND_ZERO_NODE) ||
        (operation == UND_OP_MULTIPLY && a == UND_ONE_NODE))
        return b;
    if (operation == UND_OP_SUBTRACT && b == UND_ZERO_NODE)
        return a;
    if (operation == UND_OP_NEGATE && graph->nodes[a].operation == UND_OP_NEGATE)
        return graph->nodes[a].a;
    /* The reciprocal is then computed once per tile, and each lane multiplies. */
    if (operation == UND_OP_DIVIDE && !(second.dependencies & UND_USES_POSITION) &&
        (graph->nodes[a].dependencies & UND_USES_POSITION))
        return und_graph_add_operation(
            graph, UND_OP_MULTIPLY, a,
            und_graph_add_operation(graph, UND_OP_DIVIDE, UND_ONE_NODE, b));
    /* Other half-integer powers are not expanded: with sqrt, their derivative at 0 would be 0/0. */
    if (operation == UND_OP_POW && is_second_constant && fabs(second.value) <= MAX_EXPANDED_POWER &&
        (second.value == floor(second.value) || fabs(second.value) == 0.5))
        return expand_power(graph, a, second.value);
    return SIZE_MAX;
}

size_t und_graph_add_operation(und_expression_graph *graph, und_operation operation, size_t a,
                               size_t b)
{
    if ((operation == UND_OP_ADD || operation == UND_OP_MULTIPLY) && a > b)
        return und_graph_add_operation(graph, operation, b, a);
    unsigned dependencies = graph->nodes[a].dependencies | graph->nodes[b].dependencies;
    if (!dependencies)
        return fold_constants(graph, operation, graph->nodes[a].value, graph->nodes[b].value);
    size_t simplified = simplify_operation(graph, operation, a, b);
    if (simplified != SIZE_MAX)
        return simplified;
    return intern_node(graph,
                       (und_expression_node){
                           .operation = operation, .a = a, .b = b, .dependencies = dependencies});
}
