#include "lib/fokker_planck/adaptive_solver.h"

#include "lib/numerics/separable_resample.h"

#include <math.h>

enum { MIN_STEPS = 32, MAX_STEPS = 20000000 };

static const double max_cells[UND_LATTICE_MAX_DIM] = {16384, 2048, 320};

/* A new lattice has the initial margin and uses initial_band_fraction of its wavenumbers. It is
 * replaced at min_margin_cells or max_band_fraction, or when a new one would be smaller by one of
 * the shrink ratios. */
static constexpr double initial_margin_cells = 2;
static constexpr double min_margin_cells = 1.5;
static constexpr double initial_margin_fraction = 0.03;
static constexpr double initial_band_fraction = 0.84;
static constexpr double max_band_fraction = 0.92;
static constexpr double shrink_size_ratio = 0.75;
static constexpr double shrink_length_ratio = 0.85;

static constexpr double step_safety = 0.9;
static constexpr double max_step_factor = 2;
static constexpr double min_step_factor = 0.2;

/* The highest wavenumber at which the spectrum of a unit Gaussian exceeds noise_floor. */
static double compute_cutoff_wavenumber(double noise_floor)
{
    return sqrt(-2 * log(noise_floor));
}

bool und_adaptive_solver_choose_lattice(const und_outline *outline, double noise_floor, double t,
                                        und_lattice *lattice, und_error *error)
{
    lattice->dim = outline->dim;
    for (size_t axis = 0; axis < outline->dim; axis++) {
        und_span box = outline->box[axis];
        double spacing = initial_band_fraction * M_PI * outline->detail[axis] /
                         compute_cutoff_wavenumber(noise_floor);
        double margin =
            initial_margin_cells * spacing + initial_margin_fraction * und_span_length(box);
        lattice->box[axis] = (und_span){box.lower - margin, box.upper + margin};
        double cell_count = und_span_length(lattice->box[axis]) / spacing;
        if (!(cell_count <= max_cells[outline->dim - 1]))
            return und_fail(error, UND_FAILED,
                            "at t = %g the density needs over %g cells along x%zu: its smallest "
                            "length scale is %.2g and its extent is %.2g; add diffusion, smooth "
                            "the drift, stop earlier or raise `tolerance`",
                            t, max_cells[outline->dim - 1], axis + 1, outline->detail[axis],
                            und_span_length(box));
        lattice->cells[axis] = und_fourier_choose_size(cell_count);
    }
    return true;
}

/* Records the spectrum's smallest length scales in solver->outline, and returns whether the lattice
 * resolves them. */
static bool measure_smallest_scales(und_adaptive_solver *solver, const double *modes)
{
    const und_fourier *fourier = &solver->stepper->fourier;
    double bandwidth[UND_LATTICE_MAX_DIM];
    und_fourier_find_bandwidth(fourier, modes, solver->problem.mode_noise, bandwidth);
    bool is_resolved = true;
    for (size_t axis = 0; axis < fourier->lattice.dim; axis++) {
        solver->outline.detail[axis] =
            compute_cutoff_wavenumber(solver->problem.mode_noise) / bandwidth[axis];
        is_resolved &= bandwidth[axis] * und_lattice_spacing(&fourier->lattice, axis) <=
                       max_band_fraction * M_PI;
    }
    return is_resolved;
}

static double get_axis_margin(const und_adaptive_solver *solver, size_t axis)
{
    und_span box = solver->stepper->fourier.lattice.box[axis];
    return fmin(solver->outline.box[axis].lower - box.lower,
                box.upper - solver->outline.box[axis].upper);
}

static bool should_keep_lattice(const und_adaptive_solver *solver, const und_lattice *new_lattice)
{
    const und_lattice *lattice = &solver->stepper->fourier.lattice;
    for (size_t axis = 0; axis < lattice->dim; axis++) {
        if (get_axis_margin(solver, axis) < min_margin_cells * und_lattice_spacing(lattice, axis) ||
            und_span_length(new_lattice->box[axis]) <
                shrink_length_ratio * und_span_length(lattice->box[axis]))
            return false;
    }
    return und_lattice_size(new_lattice) >= shrink_size_ratio * und_lattice_size(lattice);
}

static bool adapt_lattice(und_adaptive_solver *solver, bool is_resolved, und_error *error)
{
    const und_pde_stepper *old_stepper = solver->stepper;
    und_lattice_support(&old_stepper->fourier.lattice, old_stepper->density,
                        solver->problem.node_noise, solver->outline.box);
    und_lattice new_lattice = {};
    if (!und_adaptive_solver_choose_lattice(&solver->outline, solver->problem.mode_noise,
                                            old_stepper->t, &new_lattice, error))
        return false;
    if (is_resolved && should_keep_lattice(solver, &new_lattice))
        return true;
    if (!und_check_memory(und_pde_stepper_estimate_bytes(&new_lattice), "the density's lattice",
                          error))
        return false;
    double *density = und_take(solver->arena, und_lattice_nodes(&new_lattice), sizeof *density);
    und_lattice_resample(&old_stepper->fourier.lattice, UND_FOURIER_BASIS, old_stepper->density, 1,
                         nullptr, &new_lattice, density);
    und_arena *arena = und_arena_new();
    solver->stepper =
        und_pde_stepper_new(&solver->problem, &new_lattice, old_stepper->t, density, arena);
    und_arena_free(solver->arena);
    solver->arena = arena;
    return true;
}

static void free_solver(void *solver)
{
    und_arena_free(((und_adaptive_solver *)solver)->arena);
}

void und_adaptive_solver_install(und_adaptive_solver *solver, und_pde_stepper *stepper,
                                 und_arena *arena, und_arena *owner)
{
    if (solver->arena)
        und_arena_free(solver->arena);
    else
        und_defer(owner, free_solver, solver);
    solver->arena = arena;
    solver->stepper = stepper;
    solver->outline.dim = stepper->fourier.lattice.dim;
}

bool und_adaptive_solver_init(und_adaptive_solver *solver, const und_lattice *lattice,
                              const double *density, und_arena *owner, und_error *error)
{
    und_arena *arena = und_arena_new();
    und_adaptive_solver_install(
        solver, und_pde_stepper_new(&solver->problem, lattice, 0, density, arena), arena, owner);
    solver->h = INFINITY;
    return adapt_lattice(solver, measure_smallest_scales(solver, solver->stepper->modes), error);
}

/* A step that blurs by more than a cell could move the tails across the margin, and its last stage,
 * which no diffusion follows, would overestimate the highest modes. Returns h or a smaller step,
 * and sets *min_g_squared to a lower bound of the diffusion in any direction. */
static double limit_blur(const und_adaptive_solver *solver, double h, double t,
                         double *min_g_squared)
{
    const und_pde_stepper *stepper = solver->stepper;
    const und_process *process = solver->problem.process;
    const size_t dim = solver->outline.dim;
    const double times[] = {stepper->t, fmin(stepper->t + h, t)};
    const bool is_general = und_process_get_properties(process).noise_type == UND_GENERAL_NOISE;
    *min_g_squared = is_general ? 0 : INFINITY;
    for (size_t end = 0; end < 2; end++) {
        const und_noise_covariance covariance =
            und_pde_get_noise_covariance(process, dim, times[end]);
        for (size_t axis = 0; axis < dim; axis++) {
            const double spacing = und_lattice_spacing(&stepper->fourier.lattice, axis);
            h = fmin(h, spacing * spacing / covariance.values[axis][axis]);
            *min_g_squared = fmin(*min_g_squared, covariance.values[axis][axis]);
        }
    }
    return h;
}

/* The stepper integrates the diffusion over two half steps. Returns the difference from one
 * quadrature over the whole step, relative to the square of the smallest length scale. */
static double estimate_diffusion_error(const und_adaptive_solver *solver, double from, double to)
{
    const und_process *process = solver->problem.process;
    const size_t dim = solver->outline.dim;
    if (process->steady_diffusion || from < solver->problem.diffusion_start_time)
        return 0;
    const double midpoint = (from + to) / 2;
    const und_noise_covariance whole = und_pde_integrate_noise_covariance(process, dim, from, to);
    const und_noise_covariance first =
        und_pde_integrate_noise_covariance(process, dim, from, midpoint);
    const und_noise_covariance second =
        und_pde_integrate_noise_covariance(process, dim, midpoint, to);
    double error = 0;
    for (size_t i = 0; i < dim; i++)
        for (size_t j = 0; j < dim; j++)
            error =
                fmax(error, fabs(whole.values[i][j] - first.values[i][j] - second.values[i][j]) /
                                (solver->outline.detail[i] * solver->outline.detail[j]));
    return error;
}

/* Returns the end time of the next step towards t. */
static double choose_next_time(const und_adaptive_solver *solver, double t)
{
    const und_pde_stepper *stepper = solver->stepper;
    const und_process *process = solver->problem.process;
    double h = fmin(solver->h, process->t_max / MIN_STEPS);
    double g_squared = 0;
    if (stepper->t < solver->problem.diffusion_start_time)
        t = fmin(t, solver->problem.diffusion_start_time);
    else
        h = limit_blur(solver, h, t, &g_squared);
    h = fmin(h, und_pde_stepper_get_stable_step(stepper, g_squared));
    double step_count = ceil((t - stepper->t) / h);
    return step_count <= 1 ? t : stepper->t + (t - stepper->t) / step_count;
}

bool und_adaptive_solver_advance(und_adaptive_solver *solver, double pause_time, double t,
                                 und_error *error)
{
    while (solver->stepper->t < fmin(pause_time, t)) {
        double start_time = solver->stepper->t;
        const double limit =
            und_find_next_break_point(solver->problem.process->break_points, start_time, t);
        double end_time = choose_next_time(solver, limit);
        double error_ratio = (und_pde_stepper_try_step(solver->stepper, end_time) +
                              estimate_diffusion_error(solver, start_time, end_time)) /
                             solver->problem.node_noise;
        if (isnan(error_ratio))
            return und_fail(error, UND_FAILED,
                            "near t = %g the drift is not finite on all of the density's lattice "
                            "(x1 from %.3g to %.3g); define the drift on that whole region",
                            start_time, solver->stepper->fourier.lattice.box[0].lower,
                            solver->stepper->fourier.lattice.box[0].upper);
        if (++solver->step_count > MAX_STEPS || end_time <= start_time)
            return und_fail(
                error, UND_FAILED,
                "the Fokker-Planck step size fell to %.2g at t = %g, because the drift is too fast "
                "for the density's smallest length scale; reduce the drift or raise `tolerance`",
                end_time - start_time, start_time);
        double step_factor = fmax(min_step_factor, step_safety / sqrt(sqrt(error_ratio)));
        /* A step truncated to end at t is a poor estimate of the next step size. */
        if (end_time < limit || step_factor < 1)
            solver->h = (end_time - start_time) * fmin(step_factor, max_step_factor);
        if (error_ratio > 1)
            continue;
        /* An under-resolved step is repeated on a finer lattice. */
        bool is_resolved = measure_smallest_scales(solver, solver->stepper->trial_modes);
        if (is_resolved)
            und_pde_stepper_accept_step(solver->stepper, end_time);
        else
            und_pde_stepper_reject_step(solver->stepper);
        if (!adapt_lattice(solver, is_resolved, error))
            return false;
    }
    return true;
}
