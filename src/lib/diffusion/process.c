#include <undiffuse/categorical.h>

#include <gsl/gsl_integration.h>
#include <math.h>

UND_INLINE double compute_linear_g_squared(und_instant at)
{
    double g_squared = at.variance_rate - 2 * at.alpha_rate / at.alpha * at.sigma * at.sigma;
    return at.alpha > 0 ? g_squared : INFINITY;
}

und_instant und_process_at(const und_process *process, double t)
{
    und_instant at = {.t = t, .alpha = 1};
    process->at(process->self, t, &at);
    if (und_is_linear_sde(process))
        at.g_squared = compute_linear_g_squared(at);
    return at;
}

UND_VECTORISED void und_process_at_lanes(const und_process *process, size_t width,
                                         und_instants rows)
{
    if (process->at_lanes)
        process->at_lanes(process->self, width, rows);
    else
        for (size_t lane = 0; lane < width; lane++) {
            und_instant at = {.t = rows.t[lane], .alpha = 1};
            process->at(process->self, at.t, &at);
            und_put_instant(rows, lane, at);
            rows.g_squared[lane] = at.g_squared;
        }
    if (!und_is_linear_sde(process))
        return;
#pragma omp simd
    for (size_t lane = 0; lane < width; lane++)
        rows.g_squared[lane] = compute_linear_g_squared(und_get_instant(rows, lane));
}

double und_find_next_break_point(und_break_points points, double from, double to)
{
    const bool is_forward = to >= from;
    size_t lower = 0;
    size_t upper = points.count;
    while (lower < upper) {
        const size_t middle = (lower + upper) / 2;
        if (is_forward ? points.times[middle] <= from : points.times[middle] < from)
            lower = middle + 1;
        else
            upper = middle;
    }
    if (is_forward)
        return lower < points.count ? fmin(points.times[lower], to) : to;
    return lower > 0 ? fmax(points.times[lower - 1], to) : to;
}

static double evaluate_g_squared(double t, void *process)
{
    return und_process_at(process, t).g_squared;
}

double und_process_integrate_g_squared(const und_process *process, double from, double to)
{
    enum { MAX_INTERVALS = 200 };
    const double tolerance = 1e-10;
    gsl_integration_workspace *workspace = gsl_integration_workspace_alloc(MAX_INTERVALS);
    double sum = 0;
    while (from != to) {
        const double next = und_find_next_break_point(process->break_points, from, to);
        double integral = 0;
        double error;
        gsl_integration_qag(&(gsl_function){evaluate_g_squared, (void *)process}, from, next, 0,
                            tolerance, MAX_INTERVALS, GSL_INTEG_GAUSS21, workspace, &integral,
                            &error);
        sum += fabs(integral);
        from = next;
    }
    gsl_integration_workspace_free(workspace);
    return sum;
}

bool und_process_has_noise(const und_process *process)
{
    enum { INTERVAL_COUNT = 1009 };
    if (und_has_noise_level(process) ||
        und_process_get_properties(process).noise_type != UND_ADDITIVE_NOISE)
        return true;
    for (int i = 0; i <= INTERVAL_COUNT; i++)
        if (und_process_at(process, process->t_max * i / INTERVAL_COUNT).g_squared != 0)
            return true;
    for (size_t i = 0; i < process->break_points.count; i++)
        if (und_process_at(process, process->break_points.times[i]).g_squared != 0)
            return true;
    return false;
}

static double find_first_step_at_level(const und_process *process, double level)
{
    size_t lower = 0;
    size_t upper = process->steps;
    while (lower < upper) {
        size_t middle = (lower + upper) / 2;
        und_instant at = und_process_at(process, middle);
        if (und_noise_level(&at) < level)
            lower = middle + 1;
        else
            upper = middle;
    }
    return upper;
}

/* Newton's method on log level against log t, which is nearly linear, safeguarded by bisection. */
double und_process_time_at_level(const und_process *process, double level)
{
    if (und_is_chain(process))
        return find_first_step_at_level(process, level);
    if (und_is_categorical(process))
        return und_categorical_find_instant(process, 1 / (1 + 1 / level)).t;
    const double tolerance = 1e-9; /* the final Newton step squares this error */
    double lower = 0;
    double upper = process->t_max;
    double t = upper / 2;
    while (level > 0 && lower < t && t < upper) {
        und_instant at = und_process_at(process, t);
        double log_ratio = log(und_noise_level(&at) / level);
        double next = t * exp(-log_ratio * 2 * at.sigma * at.sigma / (t * at.g_squared));
        if (fabs(log_ratio) < tolerance)
            return fmin(next, process->t_max);
        *(log_ratio < 0 ? &lower : &upper) = t;
        t = lower < next && next < upper ? next : lower + (upper - lower) / 2;
    }
    return level > 0 ? upper : 0;
}
