/* Parses formula text into an expression graph. */
#ifndef UND_FORMULA_PARSER_H
#define UND_FORMULA_PARSER_H

#include "lib/formula/graph.h"

/* Builds a derivative `rule` of und_operations for the node `node_index`, and returns its index. */
size_t und_graph_parse_derivative(und_expression_graph *graph, const char *rule, size_t node_index);

#endif
