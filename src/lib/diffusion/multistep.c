#include <undiffuse/exponential.h>

#include <math.h>

enum { MAX_NODES = UND_MAX_MULTISTEP_ORDER + 1, SERIES_TERM_COUNT = 12 };

/* Divided differences over a gap this many times shorter than the step would amplify noise and
 * rounding error. */
static constexpr double max_step_ratio = 8;
/* For smaller |z| the moment recurrence suffers cancellation, and the series is fully accurate. */
static constexpr double max_series_argument = 0.25;

/* The stored values of the denoiser D, newest first. step->history holds them as a ring buffer of
 * states, followed by one row with the log-SNR of each, and one row with the total number ever
 * stored. */
typedef struct multistep_history {
    size_t count, newest_slot;
    double log_snr[MAX_NODES];
    double *clean[MAX_NODES];
} multistep_history;

/* One step in the log-SNR, and the rate at which y = x / alpha relaxes to D along it. */
typedef struct log_snr_interval {
    double start, length, rate;
} log_snr_interval;

static size_t get_ring_capacity(const und_multistep *method)
{
    return method->order + method->corrects;
}

static double *get_history_row(const und_multistep *method, const und_step *step, size_t row)
{
    return step->history + get_ring_capacity(method) * step->size + row * step->tile->width;
}

/* Node 0 is the slot for the current step's value. */
static multistep_history load_history(const und_multistep *method, const und_step *step)
{
    size_t capacity = get_ring_capacity(method);
    size_t stored_count = (size_t)*get_history_row(method, step, capacity);
    multistep_history history = {.count = stored_count < capacity ? stored_count + 1 : capacity,
                                 .newest_slot = stored_count % capacity};
    for (size_t age = 0; age < history.count; age++) {
        size_t slot = (stored_count - age) % capacity;
        history.clean[age] = step->history + slot * step->size;
        history.log_snr[age] = age ? *get_history_row(method, step, slot) : und_log_snr(step->from);
    }
    return history;
}

/* Stores this step's value, unless the next value will have almost the same log-SNR. */
static void commit_history(const und_multistep *method, und_step *step, log_snr_interval interval,
                           size_t slot)
{
    if (step->index + 1 == step->count || !isfinite(interval.start))
        return;
    double next_length = und_log_snr(step->to + 1) - interval.start - interval.length;
    if (fabs(interval.length) * max_step_ratio < fabs(next_length) && isfinite(next_length))
        return;
    double *stored_count = get_history_row(method, step, get_ring_capacity(method));
    und_fill(step->tile->width, interval.start, get_history_row(method, step, slot));
    und_fill(step->tile->width, *stored_count + 1, stored_count);
}

/* Counts the nodes, up to `limit`, that are far enough apart for a step of `length`. */
static size_t count_usable_nodes(const double *log_snr, size_t limit, double length)
{
    size_t count = 1;
    while (count < limit && length != 0 &&
           fabs(log_snr[count - 1] - log_snr[count]) * max_step_ratio >= fabs(length))
        count++;
    return count;
}

/* moments[k], for k below `count`: the integral of z exp(z (u - 1)) u^k over u from 0 to 1. */
static void compute_kernel_moments(double z, size_t count, double *moments)
{
    moments[0] = -expm1(-z);
    /* For linear interpolation, the published methods put the kernel's centroid at the step's
     * midpoint. */
    if (count == 2) {
        moments[1] = moments[0] / 2;
        return;
    }
    for (size_t k = 1; k < count; k++) {
        if (fabs(z) > max_series_argument) {
            moments[k] = 1 - k * moments[k - 1] / z;
            continue;
        }
        double sum = 1;
        for (size_t term = SERIES_TERM_COUNT; term > 0; term--)
            sum = 1 - sum * z / (k + 1 + term);
        moments[k] = sum * z / (k + 1);
    }
}

/* Adds to weights[count] `scale` times the change in y from using the interpolating polynomial
 * instead of holding D constant at `base_node`. */
static void add_weights(log_snr_interval interval, const double *log_snr, size_t count,
                        size_t base_node, double scale, double *weights)
{
    if (count == 1)
        return;
    double moments[MAX_NODES];
    compute_kernel_moments(interval.rate * interval.length, count, moments);
    for (size_t node = 0; node < count; node++) {
        if (node == base_node)
            continue;
        /* Multiplying by one Lagrange factor after another leaves the integral in integrals[0]. */
        double integrals[MAX_NODES];
        for (size_t k = 0; k < count; k++)
            integrals[k] = moments[k];
        size_t degree = count - 1;
        for (size_t other = 0; other < count; other++) {
            if (other == node)
                continue;
            double root = log_snr[other] - interval.start;
            double gap = log_snr[node] - log_snr[other];
            for (size_t k = 0; k < degree; k++)
                integrals[k] = (interval.length * integrals[k + 1] - root * integrals[k]) / gap;
            degree--;
        }
        weights[node] += scale * integrals[0];
        weights[base_node] -= scale * integrals[0];
    }
}

/* The corrector: adds the change from including the current value of D in the previous step. */
static void add_correction(const und_step *step, const multistep_history *history, double rate,
                           double scale, double *weights)
{
    if (history->count == 1 || history->log_snr[1] != und_log_snr(step->from - 1))
        return;
    log_snr_interval previous_interval = {history->log_snr[1],
                                          history->log_snr[0] - history->log_snr[1], rate};
    if (!isfinite(previous_interval.length) || previous_interval.length == 0)
        return;
    size_t node_count =
        count_usable_nodes(history->log_snr + 1, history->count - 1, previous_interval.length);
    add_weights(previous_interval, history->log_snr, node_count + 1, 1, scale, weights);
    add_weights(previous_interval, history->log_snr + 1, node_count, 0, -scale, weights + 1);
}

/* x = x_weight * x + sum of weights[i] * terms[i], two terms per pass. */
static void accumulate_terms(size_t size, double x_weight, size_t count, const double *weights,
                             double *const *terms, double *x)
{
    for (size_t i = 0; i < count; i += 2) {
        double x_scale = i == 0 ? x_weight : 1;
        if (i + 1 < count)
            und_combine3(size, x_scale, x, weights[i], terms[i], weights[i + 1], terms[i + 1], x);
        else
            und_combine2(size, x_scale, x, weights[i], terms[i], x);
    }
}

static bool step_multistep(const void *self, und_step *step)
{
    const und_multistep *method = self;
    double stochasticity = step->dynamics->stochasticity;
    und_posterior posterior = und_exponential_posterior(step->from, step->to, stochasticity);
    if (!step->dynamics->model) {
        und_posterior_step(step, &posterior);
        return true;
    }

    multistep_history history = load_history(method, step);
    und_predict(step, UND_CLEAN, step->from, step->x, history.clean[0]);

    log_snr_interval interval = {
        .start = history.log_snr[0],
        .length = und_log_snr(step->to) - history.log_snr[0],
        .rate = 1 + copysign(stochasticity * stochasticity, -step->h),
    };
    double weights[MAX_NODES] = {posterior.clean};
    size_t limit = und_smaller(history.count, method->order);
    size_t node_count =
        isfinite(interval.length) ? count_usable_nodes(history.log_snr, limit, interval.length) : 1;
    add_weights(interval, history.log_snr, node_count, 0, step->to->alpha, weights);
    if (method->corrects)
        add_correction(step, &history, interval.rate, posterior.state * step->from->alpha, weights);
    accumulate_terms(step->size, posterior.state, history.count, weights, history.clean, step->x);

    if (posterior.std > 0) {
        double *z = und_scratch(step->tile, step->tile->dim);
        und_increment(step, z);
        und_combine2(step->size, 1, step->x, posterior.std, z, step->x);
    }
    commit_history(method, step, interval, history.newest_slot);
    return true;
}

void und_multistep_integrator(const und_multistep *method, und_integrator *integrator)
{
    integrator->self = method;
    integrator->step = step_multistep;
    integrator->exponential = true;
    integrator->serves_chains = true;
    integrator->stays_off_end = true;
    integrator->history_states = get_ring_capacity(method);
    integrator->history_rows = get_ring_capacity(method) + 1;
}

const und_param und_multistep_params[] = {
    {.key = "order",
     .type = UND_COUNT,
     .offset = offsetof(und_multistep, order),
     .fallback = "2",
     .bounds = UND_POSITIVE,
     .max = UND_MAX_MULTISTEP_ORDER,
     .help = "the number of most recent model evaluations that each prediction uses"},
    {},
};
