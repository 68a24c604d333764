/* The terms of an SDE that follow from its coefficients by exact differentiation. */
#include "lib/formula/autodiff.h"
#include "lib/formula/bytecode.h"

typedef struct sde_graph {
    und_expression_graph graph;
    size_t dim, column_count; /* column_count is 0 for a diagonal G */
    const size_t *g;          /* [dim][column_count], or [dim] */
} sde_graph;

static size_t add_product(sde_graph *sde, size_t sum, size_t a, size_t b)
{
    return und_graph_add_operation(&sde->graph, UND_OP_ADD, sum,
                                   und_graph_add_operation(&sde->graph, UND_OP_MULTIPLY, a, b));
}

/* Sets transport[i] to the sum over j and k of G_jk d_j G_ik, and divergence[i] to that of
 * d_j (G_ik G_jk). Returns the most general dependence of G on the state. */
static und_noise_dependence differentiate_diffusion(sde_graph *sde, size_t *transport,
                                                    size_t *divergence)
{
    const size_t dim = sde->dim;
    const size_t columns = sde->column_count;
    const size_t entry_count = dim * (columns ? columns : 1);
    size_t *derivatives = und_alloc(sde->graph.arena, entry_count, sizeof *derivatives);
    size_t *column_divergences = und_alloc(sde->graph.arena, columns, sizeof *column_divergences);
    und_noise_dependence dependence = UND_STATE_INDEPENDENT_NOISE;
    for (size_t j = 0; j < dim; j++) {
        const size_t variable = und_graph_add_leaf(&sde->graph, UND_OP_COORDINATE, j);
        und_graph_differentiate(&sde->graph, sde->g, entry_count, variable, derivatives);
        for (size_t entry = 0; entry < entry_count; entry++) {
            if (derivatives[entry] != UND_ZERO_NODE && (columns || entry != j))
                dependence = UND_COUPLED_NOISE;
            if (columns)
                transport[entry / columns] =
                    add_product(sde, transport[entry / columns],
                                sde->g[j * columns + entry % columns], derivatives[entry]);
        }
        if (!columns)
            transport[j] = add_product(sde, UND_ZERO_NODE, sde->g[j], derivatives[j]);
        for (size_t k = 0; k < columns; k++)
            column_divergences[k] =
                add_product(sde, column_divergences[k], UND_ONE_NODE, derivatives[j * columns + k]);
    }
    for (size_t i = 0; i < dim; i++) {
        divergence[i] =
            columns ? transport[i] : add_product(sde, transport[i], UND_ONE_NODE, transport[i]);
        for (size_t k = 0; k < columns; k++)
            divergence[i] =
                add_product(sde, divergence[i], sde->g[i * columns + k], column_divergences[k]);
    }
    /* A piecewise constant G has zero derivatives, but still depends on the state. */
    for (size_t entry = 0; entry < entry_count; entry++)
        if (dependence == UND_STATE_INDEPENDENT_NOISE &&
            (sde->graph.nodes[sde->g[entry]].dependencies & UND_USES_POSITION))
            dependence = columns ? UND_COUPLED_NOISE : UND_SEPARABLE_NOISE;
    return dependence;
}

und_sde_formulas und_formula_derive_sde(const und_formula *coefficients, size_t column_count,
                                        bool is_stratonovich, und_arena *arena)
{
    const size_t *outputs = und_formula_get_output_nodes(coefficients);
    sde_graph sde = {.graph = und_graph_copy(und_formula_get_graph(coefficients), arena),
                     .column_count = column_count};
    const size_t dim = sde.dim = sde.graph.dim;
    sde.g = outputs + dim;
    size_t *transport = und_alloc(arena, dim, sizeof *transport);
    size_t *divergence = und_alloc(arena, dim, sizeof *divergence);
    und_sde_formulas result = {.dependence = differentiate_diffusion(&sde, transport, divergence)};

    size_t *drift = und_copy(arena, outputs, dim, sizeof *drift);
    const size_t half = und_graph_add_leaf(&sde.graph, UND_OP_CONSTANT, 0.5);
    for (size_t i = 0; is_stratonovich && i < dim; i++)
        drift[i] = add_product(&sde, drift[i], half, transport[i]);
    result.drift = und_formula_compile(&sde.graph, drift, dim);
    result.diffusion =
        und_formula_compile(&sde.graph, sde.g, und_formula_count(coefficients) - dim);
    result.diffusion_divergence = und_formula_compile(&sde.graph, divergence, dim);
    return result;
}
