/* The named formulas of record.observables or record.integrals. Their variables are rows in this
 * order: x[dim], score[dim], denoised[dim], log_density, and for observables the integrals. */
#ifndef UND_STAGES_SIMULATE_FORMULA_SET_H
#define UND_STAGES_SIMULATE_FORMULA_SET_H

#include "app/results/output_spec.h"
#include <undiffuse/formula.h>

typedef struct und_formula_set {
    const char *key;      /* "observables" or "integrals" */
    const und_node *node; /* maps names to formulas */
    size_t count;
    const und_formula *formula; /* has one output for each name; nullptr if count is 0 */
    bool uses_score, uses_denoised, uses_log_density;
} und_formula_set;

/* `node` may be nullptr. The names of `integrals`, unless it is nullptr, are also variables. */
bool und_formula_set_read(und_formula_set *set, const char *key, const und_node *node,
                          const und_formula_set *integrals, const und_setup *setup);

static inline bool und_formula_set_uses_model(const und_formula_set *set)
{
    return set->uses_score || set->uses_denoised || set->uses_log_density;
}

/* Rejects a name that gives two of the stage's outputs or axes the same name. */
bool und_formula_set_check_names(const und_formula_set *set, const und_outputs *outputs,
                                 const und_setup *setup);

#endif
