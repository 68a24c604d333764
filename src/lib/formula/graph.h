/* Formulas as expression graphs. A node is identified by its index, follows its operands, and is
 * unique (hash-consed). */
#ifndef UND_FORMULA_GRAPH_H
#define UND_FORMULA_GRAPH_H

#include "lib/formula/operations.h"
#include <undiffuse/formula.h>

enum { UND_USES_TIME = 1, UND_USES_POSITION = 2 };

/* The indices of the constants 0 and 1 in every graph. */
enum { UND_ZERO_NODE, UND_ONE_NODE };

typedef struct und_expression_node {
    und_operation operation;
    size_t a, b;  /* operand indices; UND_ZERO_NODE if absent */
    double value; /* the value of a constant, or the index of a coordinate */
    unsigned dependencies;
} und_expression_node;

typedef struct und_expression_graph {
    und_arena *arena;
    size_t dim, count, capacity;
    und_expression_node *nodes;
    size_t *buckets; /* [2 * capacity]: a hash table of node index + 1; 0 if empty */
} und_expression_graph;

und_expression_graph und_graph_new(size_t dim, und_arena *arena);
und_expression_graph und_graph_copy(const und_expression_graph *graph, und_arena *arena);

/* For UND_OP_CONSTANT, UND_OP_COORDINATE and UND_OP_TIME. */
size_t und_graph_add_leaf(und_expression_graph *graph, und_operation operation, double value);
/* Folds constants, and turns small integer powers into products. */
size_t und_graph_add_operation(und_expression_graph *graph, und_operation operation, size_t a,
                               size_t b);

#endif
