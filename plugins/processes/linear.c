/* x_t = alpha(t) x_0 + sigma(t) z, with alpha and sigma written as formulas in t. */
#include <undiffuse/formula.h>
#include <undiffuse/plugin.h>

#include <math.h>

enum { ALPHA, SIGMA, ALPHA_RATE, SIGMA_RATE, ROW_COUNT };
enum { INTERVAL_COUNT = 1024 };

static constexpr double t_small_fraction = 1e-3;
/* Smaller values, such as cos(pi / 2), are rounding errors of 0. */
static constexpr double rounding_error = 1e-15;
/* d sigma^2 / dt is 0 times infinity where sigma is the square root of 0. It is then extrapolated
 * from this fraction of t_max and twice that, where the rounding error of sigma^2 is small. */
static constexpr double extrapolation_fraction = 1e-7;

typedef struct linear_process {
    const und_node *alpha, *sigma;
    double t_max;
    const und_formula *rows;
} linear_process;

/* Returns [ROW_COUNT][width]. */
static const double *evaluate_rows(const linear_process *self, size_t width, const double *t,
                                   und_arena *arena)
{
    und_tile tile = und_tile_new(arena, 0, width, (und_noise_key){});
    tile.shared_time = false;
    und_scale(width, 1, t, tile.t);
    double *rows = und_scratch(&tile, ROW_COUNT);
    und_formula_evaluate(self->rows, &tile, tile.t, rows);
    return rows;
}

static double extrapolate_variance_rate(const linear_process *self, double t, und_arena *arena)
{
    double times[UND_LANES];
    const double offset = extrapolation_fraction * (t < self->t_max / 2 ? 1 : -1) * self->t_max;
    for (size_t lane = 0; lane < UND_LANES; lane++)
        times[lane] = t + (lane + 1) * offset;
    const double *rows = evaluate_rows(self, UND_LANES, times, arena);
    const double *sigma = rows + (size_t)SIGMA * UND_LANES;
    const double *rate = rows + (size_t)SIGMA_RATE * UND_LANES;
    return fmax(4 * sigma[0] * rate[0] - 2 * sigma[1] * rate[1], 0);
}

static void compute_linear_lanes(const void *fields, size_t width, und_instants out)
{
    const linear_process *self = fields;
    und_arena *arena = und_arena_new();
    const double *rows = evaluate_rows(self, width, out.t, arena);
    for (size_t lane = 0; lane < width; lane++) {
        const double alpha = rows[ALPHA * width + lane];
        const double sigma = rows[SIGMA * width + lane];
        const double sigma_rate = rows[SIGMA_RATE * width + lane];
        const bool is_final = out.t[lane] == self->t_max;
        und_put_instant(
            out, lane,
            (und_instant){.alpha = is_final && fabs(alpha) < rounding_error ? 0 : alpha,
                          .sigma = sigma,
                          .alpha_rate = rows[ALPHA_RATE * width + lane],
                          .variance_rate = sigma == 0 && !isfinite(sigma_rate)
                                               ? extrapolate_variance_rate(self, out.t[lane], arena)
                                               : 2 * sigma * sigma_rate});
    }
    und_arena_free(arena);
}

static void compute_linear_coefficients(const void *self, double t, und_instant *at)
{
    double times[UND_LANES];
    double rows[ROW_COUNT][UND_LANES];
    und_fill(UND_LANES, t, times);
    compute_linear_lanes(self, UND_LANES,
                         (und_instants){.t = times,
                                        .alpha = rows[ALPHA],
                                        .sigma = rows[SIGMA],
                                        .alpha_rate = rows[ALPHA_RATE],
                                        .variance_rate = rows[SIGMA_RATE]});
    at->alpha = rows[ALPHA][0];
    at->sigma = rows[SIGMA][0];
    at->alpha_rate = rows[ALPHA_RATE][0];
    at->variance_rate = rows[SIGMA_RATE][0];
}

static bool check_interval(const und_process *process, const und_setup *setup, und_instant from,
                           und_instant to)
{
    const double max_jump = 1e-6;
    if (!(to.alpha > 0 || (to.alpha == 0 && to.t == process->t_max)) || !isfinite(to.alpha_rate))
        return und_refuse(setup, "alpha",
                          "alpha = %g with derivative %g at t = %g; it must be positive before "
                          "t_max = %g, with a finite derivative",
                          to.alpha, to.alpha_rate, to.t, process->t_max);
    if (!(to.sigma > 0) || !isfinite(to.variance_rate))
        return und_refuse(setup, "sigma",
                          "sigma = %g and the derivative of sigma^2 is %g at t = %g; sigma must be "
                          "positive after t = 0, with a finite derivative",
                          to.sigma, to.variance_rate, to.t);
    if (und_noise_level(&to) < und_noise_level(&from) * (1 - 4 * rounding_error))
        return und_refuse(
            setup, "sigma",
            "sigma / alpha falls from %g at t = %g to %g at t = %g; it must increase, "
            "since no diffusion removes noise",
            und_noise_level(&from), from.t, und_noise_level(&to), to.t);
    const double jump = fabs(to.alpha - from.alpha) + fabs(to.sigma - from.sigma);
    return to.t - from.t > 1e-10 * process->t_max || from.t == 0 ||
           jump <= max_jump * (to.alpha + to.sigma) ||
           und_refuse(setup, nullptr,
                      "alpha or sigma jumps by %g at t = %g; both must be continuous", jump, to.t);
}

static bool check_schedule(const und_process *process, const und_setup *setup)
{
    und_instant from = und_process_at(process, 0);
    if (!(fabs(from.alpha - 1) <= 4 * rounding_error) || from.sigma != 0)
        return und_refuse(setup, from.sigma != 0 ? "sigma" : "alpha",
                          "alpha = %.15g and sigma = %g at t = 0, but a process starts from the "
                          "data; make them 1 and 0",
                          from.alpha, from.sigma);
    for (size_t i = 1; i <= INTERVAL_COUNT; i++) {
        const double end = process->t_max * i / INTERVAL_COUNT;
        while (from.t < end) {
            const und_instant to = und_process_at(
                process, und_find_next_break_point(process->break_points, from.t, end));
            if (!check_interval(process, setup, from, to))
                return false;
            from = to;
        }
    }
    return true;
}

/* Intervals that halve towards t = 0 come from a square root in sigma, and sigma^2 is smooth there.
 */
static und_break_points skip_initial_bisections(und_break_points points)
{
    while (points.count > 1 && points.times[1] == 2 * points.times[0])
        points = (und_break_points){.count = points.count - 1, .times = points.times + 1};
    return points;
}

static const und_formula *read_coefficient(const und_node *node, const char *key,
                                           const und_setup *setup)
{
    if (node->kind == UND_SCALAR)
        return und_formula_read(node, 0, true, setup->arena, setup->error);
    und_refuse(setup, key, "%s must be one formula in t, not a list or mapping", key);
    return nullptr;
}

static bool create_linear(void *fields, const und_setup *setup, und_process *process)
{
    linear_process *self = fields;
    const und_formula *alpha = read_coefficient(self->alpha, "alpha", setup);
    const und_formula *sigma = alpha ? read_coefficient(self->sigma, "sigma", setup) : nullptr;
    if (!sigma)
        return false;
    const und_formula *values = und_formula_concatenate(alpha, sigma, setup->arena);
    self->rows = und_formula_with_time_derivatives(values, setup->arena);
    process->self = self;
    process->properties =
        (und_process_properties){.state_space = UND_REAL_STATE, .has_gaussian_marginals = true};
    process->at = compute_linear_coefficients;
    process->at_lanes = compute_linear_lanes;
    process->t_max = self->t_max;
    process->t_small = t_small_fraction * self->t_max;
    process->break_points = skip_initial_bisections(
        und_formula_find_break_points(values, self->t_max, nullptr, setup->arena));
    process->standard_sigma = und_process_at(process, self->t_max).sigma;
    return check_schedule(process, setup);
}

static const und_param linear_params[] = {
    {.key = "alpha",
     .type = UND_ANY,
     .offset = offsetof(linear_process, alpha),
     .required = true,
     .help = "the signal's scale: a formula in t that is 1 at t = 0"},
    {.key = "sigma",
     .type = UND_ANY,
     .offset = offsetof(linear_process, sigma),
     .required = true,
     .help = "the noise's standard deviation: a formula in t that is 0 at t = 0; sigma / alpha "
             "must increase"},
    {.key = "t_max",
     .type = UND_REAL,
     .offset = offsetof(linear_process, t_max),
     .fallback = "1",
     .bounds = UND_POSITIVE,
     .help = "the final time"},
    {},
};

const und_plugin undiffuse_plugin = {
    .abi_version = UND_ABI_VERSION,
    .kind = UND_PROCESS,
    .name = "linear",
    .summary = "any schedule, with alpha and sigma written as formulas in t",
    .params = linear_params,
    .size = sizeof(linear_process),
    .create.process = create_linear,
};
