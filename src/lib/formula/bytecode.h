/* Compiles an expression graph into an und_formula. */
#ifndef UND_FORMULA_BYTECODE_H
#define UND_FORMULA_BYTECODE_H

#include "lib/formula/graph.h"

/* Compiles the graph into instructions that compute output_nodes[count]. */
const und_formula *und_formula_compile(const und_expression_graph *graph,
                                       const size_t *output_nodes, size_t count);
const und_expression_graph *und_formula_get_graph(const und_formula *formula);
const size_t *und_formula_get_output_nodes(const und_formula *formula);
/* Returns the last node that reads each node: SIZE_MAX for an output, and 0 for a dead node. */
size_t *und_formula_find_last_readers(const und_formula *formula, und_arena *arena);

#endif
