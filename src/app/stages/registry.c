/* The table of stage types, one for each value of `do`. A new stage type needs one source file and
 * an entry here. */
#include "app/stages/stage.h"

extern const und_stage_type und_simulate_stage;
extern const und_stage_type und_density_stage;
extern const und_stage_type und_likelihood_stage;
extern const und_stage_type und_bound_stage;
extern const und_stage_type und_train_stage;
extern const und_stage_type und_convergence_stage;
extern const und_stage_type und_error_budget_stage;
extern const und_stage_type und_compare_stage;
extern const und_stage_type und_evaluate_stage;

const und_stage_type *const und_stage_types[] = {
    &und_simulate_stage,     &und_density_stage,
    &und_likelihood_stage,   &und_bound_stage,
    &und_train_stage,        &und_convergence_stage,
    &und_error_budget_stage, &und_compare_stage,
    &und_evaluate_stage,     nullptr,
};
