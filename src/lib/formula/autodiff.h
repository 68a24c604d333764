/* Exact derivatives of expression graphs. */
#ifndef UND_FORMULA_AUTODIFF_H
#define UND_FORMULA_AUTODIFF_H

#include "lib/formula/graph.h"

/* Sets derivatives[count] to the nodes for the derivatives of nodes[count] with respect to the
 * leaf `variable`. */
void und_graph_differentiate(und_expression_graph *graph, const size_t *nodes, size_t count,
                             size_t variable, size_t *derivatives);

#endif
