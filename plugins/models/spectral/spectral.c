/* The true score of any data under any continuous process, in 1 to 3 dimensions, from tables of
 * the Fokker-Planck equation's solution. */
#include "models/spectral/mesh_table.h"
#include "models/spectral/spline_table.h"

#include <undiffuse/plugin.h>

static const size_t default_cells[UND_LATTICE_MAX_DIM] = {16384, 900, 110};
/* The approximate width of the tails that noise adds to compactly supported data, in units of the
 * smallest length scale. */
static constexpr double tail_cell_count = 17;
static constexpr double min_noise_fraction = 1e-4; /* of data_std; applies to a single point */

typedef struct spectral {
    size_t cells;
    und_fokker_planck_settings solver_settings;
    spline_table_set table_set;
    mesh_table_set mesh_tables;
} spectral;

/* For data with discontinuities or point masses, finds the lowest noise level that `cells`
 * resolves. */
static bool find_min_noise_level(spectral *self, const und_outline *outline, const und_setup *setup)
{
    double level = min_noise_fraction * self->table_set.data_std;
    for (size_t axis = 0; axis < outline->dim; axis++)
        level = fmax(level, und_span_length(outline->box[axis]) / (self->cells - tail_cell_count));
    self->table_set.min_noise_level = level;
    und_instant end = und_process_at(setup->process, setup->process->t_max);
    return level < und_noise_level(&end) ||
           und_refuse(setup, "cells",
                      "the process ends at a noise level of %.2g, below the %.2g that %zu cells "
                      "resolve; raise the noise, or the model's `cells`",
                      und_noise_level(&end), level, self->cells);
}

static bool is_drift_finite(const und_process *process, const und_data *data, double t)
{
    und_arena *arena = und_arena_new();
    und_tile tile = und_tile_new(arena, data->dim, UND_LANES, (und_noise_key){});
    und_tile_set_time(&tile, &(und_instant){.t = t, .alpha = 1});
    double *x = und_scratch(&tile, data->dim), *drift = und_scratch(&tile, data->dim);
    for (size_t axis = 0; axis < data->dim; axis++)
        und_fill(UND_LANES, data->mean[axis], x + axis * UND_LANES);
    process->drift(process->self, &tile, x, drift, nullptr);
    bool is_finite = true;
    for (size_t axis = 0; axis < data->dim; axis++)
        is_finite = is_finite && isfinite(drift[axis * UND_LANES]);
    und_arena_free(arena);
    return is_finite;
}

/* The tables extend to t_max, which the solver cannot reach if the drift is singular there, as a
 * bridge's is. */
static bool check_end_time(const und_setup *setup)
{
    const und_process *process = setup->process;
    const double earlier_time = 0.99 * process->t_max;
    return !und_is_nonlinear_sde(process) ||
           is_drift_finite(process, setup->data, process->t_max) ||
           !is_drift_finite(process, setup->data, earlier_time) ||
           und_refuse(setup, nullptr,
                      "the drift is singular at the process's t_max = %g, so `spectral` cannot "
                      "tabulate the score up to that time; lower t_max, for example to %g",
                      process->t_max, earlier_time);
}

static bool create_spectral(void *fields, const und_setup *setup, und_model *model)
{
    spectral *self = fields;
    const und_data *population = und_population(setup->data);
    und_setup solver_setup = *setup;
    solver_setup.data = population;
    und_fokker_planck *solver = und_fokker_planck_new(&solver_setup, &self->solver_settings);
    if (!solver || !check_end_time(&solver_setup))
        return false;
    const size_t dim = population->dim;
    if (self->cells == UND_UNSET)
        self->cells = default_cells[dim - 1];
    if (self->cells < 2 * tail_cell_count)
        return und_refuse(setup, "cells", "cells = %zu, but the tables need at least %g cells",
                          self->cells, 2 * tail_cell_count);

    double variance = 0;
    for (size_t axis = 0; axis < dim; axis++)
        variance += population->variance[axis] / dim;
    const und_outline outline = und_fokker_planck_noised(solver, 1, 0);
    const double smallest_scale = und_outline_finest(&outline);
    self->table_set.process = setup->process;
    self->table_set.is_linear = und_is_linear_sde(setup->process);
    self->table_set.mean = population->mean;
    self->table_set.data_std = variance > 0 ? sqrt(variance) : 1;
    self->table_set.finest_scale = smallest_scale / self->table_set.data_std;
    if (smallest_scale == 0 && self->table_set.is_linear &&
        !find_min_noise_level(self, &outline, setup))
        return false;

    model->has_divergence = model->has_log_density = model->has_pullback = true;
    model->smallest_scale = smallest_scale;
    model->is_exact = true;
    model->support.noise_types = UND_ANY_BROWNIAN_NOISE;
    const bool uses_mesh = und_fokker_planck_uses_mesh(solver);
    model->predicts = uses_mesh ? UND_SCORE : UND_BLEND;
    model->self = uses_mesh ? (const void *)&self->mesh_tables : &self->table_set;
    model->evaluate = uses_mesh ? und_mesh_tables_evaluate : und_spline_tables_evaluate;
    if (setup->rehearsal)
        return und_check_memory(uses_mesh ? und_mesh_tables_estimate_bytes(solver, setup)
                                          : und_spline_tables_estimate_bytes(
                                                &self->table_set, solver, self->cells, setup),
                                "the spectral model's tables", setup->error);
    return uses_mesh ? und_mesh_tables_build(&self->mesh_tables, solver, setup)
                     : und_spline_tables_build(&self->table_set, solver, self->cells, setup);
}

static const und_param spectral_params[] = {
    {.key = "cells",
     .type = UND_COUNT,
     .offset = offsetof(spectral, cells),
     .max = 1 << 24,
     .help = "the number of cells along each axis of the finest table; by default 16384, 900 or "
             "110 in 1, 2 or 3 dimensions"},
    {.key = "solver",
     .type = UND_INCLUDE,
     .offset = offsetof(spectral, solver_settings),
     .table = und_fokker_planck_params},
    {},
};

const und_plugin undiffuse_plugin = {
    .abi_version = UND_ABI_VERSION,
    .kind = UND_MODEL,
    .name = "spectral",
    .summary = "the true score from the Fokker-Planck equation, in 1 to 3 dimensions",
    .params = spectral_params,
    .size = sizeof(spectral),
    .create.model = create_spectral,
};
