/* Heun's method: an Euler step, then the trapezoidal rule on the same noise. If the diffusion
 * depends on the state, this is Platen's explicit scheme of weak order 2 (Kloeden and Platen 1992,
 * section 15.1), in which differences of G along its own columns replace its derivatives. */
#include <undiffuse/plugin.h>

#include <math.h>

static void add_noise(und_step *step)
{
    /* The trapezoidal rule again, for the variance. */
    double start_scale = und_noise_scale(step, step->from);
    double end_scale = und_noise_scale(step, step->to);
    double std = sqrt(fabs(step->h) * (start_scale * start_scale + end_scale * end_scale) / 2);

    und_tile *tile = step->tile;
    double *z = und_scratch(tile, tile->dim);
    und_increment(step, z);
    und_combine2(tile->dim * tile->width, 1, step->x, std, z, step->x);
}

/* Sets weights[sources][width] to twice the iterated integrals of sources `column` and k, for unit
 * step size. signs[sources][sources][width] are uniform variates that replace the Levy areas. */
UND_VECTORISED static void compute_iterated_integrals(size_t source_count, size_t width,
                                                      size_t column, const double *z,
                                                      const double *signs, double *weights)
{
    for (size_t k = 0; k < source_count; k++) {
        const double *uniform =
            signs + (k < column ? k * source_count + column : column * source_count + k) * width;
        const double orientation = k < column ? 1 : k > column ? -1 : 0;
#pragma omp simd
        for (size_t lane = 0; lane < width; lane++)
            weights[k * width + lane] = z[column * width + lane] * z[k * width + lane] -
                                        (k == column) +
                                        (uniform[lane] < 0.5 ? -orientation : orientation);
    }
}

UND_VECTORISED static void compute_squared_integrals(size_t count, const double *z, double *weights)
{
#pragma omp simd
    for (size_t i = 0; i < count; i++)
        weights[i] = z[i] * z[i] - 1;
}

/* Adds the first and second differences of G along G `direction` to `noise`. */
static void add_differences(const und_step *step, const double *g, const double *direction,
                            const double *z, const double *integrals, double *noise)
{
    const und_process *process = step->dynamics->process;
    const und_tile *tile = step->tile;
    const size_t source_count = und_count_noise_sources(process, tile->dim);
    const double scale = step->dynamics->stochasticity * sqrt(fabs(step->h));
    const und_mark mark = und_arena_mark(tile->scratch);
    double *shifted_x = und_scratch(tile, tile->dim);
    double *weights = und_scratch(tile, source_count);
    for (int sign = -1; sign <= 1; sign += 2) {
        und_scale(step->size, 1, step->x, shifted_x);
        und_add_diffusion_product(process, tile, g, sign * scale, direction, shifted_x);
        und_combine2(source_count * tile->width, 1, z, sign, integrals, weights);
        und_add_diffusion_product(process, tile,
                                  und_process_evaluate_diffusion(process, tile, shifted_x),
                                  scale / 4, weights, noise);
    }
    und_add_diffusion_product(process, tile, g, -scale / 2, z, noise);
    und_arena_rewind(tile->scratch, mark);
}

/* Separable noise is differenced along all columns at once. */
static void add_state_dependence(const und_step *step, const double *g, const double *z,
                                 double *noise)
{
    const und_process *process = step->dynamics->process;
    const und_tile *tile = step->tile;
    const size_t source_count = und_count_noise_sources(process, tile->dim);
    const size_t size = source_count * tile->width;
    double *direction = und_scratch(tile, source_count);
    double *integrals = und_scratch(tile, source_count);
    if (process->noise_dependence == UND_SEPARABLE_NOISE || source_count == 1) {
        und_fill(size, 1, direction);
        compute_squared_integrals(size, z, integrals);
        add_differences(step, g, direction, z, integrals, noise);
        return;
    }
    double *signs = und_scratch(tile, source_count * source_count);
    und_noise stream = tile->noise;
    stream.step = (uint32_t)step->index;
    und_uniforms(&stream, UND_DRAW_INTEGRATOR, source_count * source_count, tile->width, signs);
    for (size_t column = 0; column < source_count; column++) {
        und_fill(size, 0, direction);
        und_fill(tile->width, 1, direction + column * tile->width);
        compute_iterated_integrals(source_count, tile->width, column, z, signs, integrals);
        add_differences(step, g, direction, z, integrals, noise);
    }
}

/* Sets predicted_x to the Euler step, and adds the corrected noise to step->x. */
static void add_matrix_noise(und_step *step, const double *start_drift, double *predicted_x)
{
    const und_process *process = step->dynamics->process;
    und_tile *tile = step->tile;
    const double scale = step->dynamics->stochasticity * sqrt(fabs(step->h));
    const double *z = und_draw_source_increments(step);
    double *noise = und_scratch(tile, tile->dim);
    und_combine2(step->size, 1, step->x, step->h, start_drift, predicted_x);
    und_tile_set_time(tile, step->to);
    const double *end_g = und_process_evaluate_diffusion(process, tile, predicted_x);
    und_tile_set_time(tile, step->from);
    const double *g = und_process_evaluate_diffusion(process, tile, step->x);

    und_fill(step->size, 0, noise);
    und_add_diffusion_product(process, tile, g, scale / 2, z, noise);
    und_combine2(step->size, 1, predicted_x, 2, noise, predicted_x);
    und_add_diffusion_product(process, tile, end_g, scale / 2, z, noise);
    if (und_has_state_dependent_noise(process))
        add_state_dependence(step, g, z, noise);
    und_combine2(step->size, 1, step->x, 1, noise, step->x);
}

static bool step_heun(const void *, und_step *step)
{
    double *start_drift = und_scratch(step->tile, step->rows);
    double *end_drift = und_scratch(step->tile, step->rows);
    double *predicted_x = und_scratch(step->tile, step->rows);

    und_drift(step, step->from, step->x, start_drift);
    const bool has_noise = step->dynamics->stochasticity > 0;
    if (has_noise && und_has_diffusion_matrix(step->dynamics->process)) {
        add_matrix_noise(step, start_drift, predicted_x);
    } else {
        if (has_noise)
            add_noise(step);
        und_combine2(step->size, 1, step->x, step->h, start_drift, predicted_x);
    }
    und_drift(step, step->to, predicted_x, end_drift);
    und_combine3(step->size, 1, step->x, step->h / 2, start_drift, step->h / 2, end_drift, step->x);
    return true;
}

static bool create_heun(void *, const und_setup *setup, und_integrator *integrator)
{
    const und_process *process = setup->process;
    const bool needs_levy_areas = und_has_diffusion_matrix(process) &&
                                  process->noise_dependence == UND_COUPLED_NOISE &&
                                  und_count_noise_sources(process, setup->data->dim) > 1;
    integrator->support.noise_types = UND_ANY_BROWNIAN_NOISE;
    integrator->step = step_heun;
    integrator->ode_order = 2;
    integrator->strong_order = needs_levy_areas ? 0.5 : 1;
    integrator->weak_order = 2;
    return true;
}

const und_plugin undiffuse_plugin = {
    .abi_version = UND_ABI_VERSION,
    .kind = UND_INTEGRATOR,
    .name = "heun",
    .summary = "second-order, two evaluations per step",
    .create.integrator = create_heun,
};
