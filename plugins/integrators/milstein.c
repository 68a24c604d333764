/* Milstein's method: Euler-Maruyama plus g_i (d g_i / d x_i) (dW_i^2 - h) / 2. It has strong order
 * 1 if each g_i depends on x_i alone; other diagonal noise would also need Levy areas. */
#include <undiffuse/plugin.h>

#include <math.h>

/* For diagonal noise, `divergence` is 2 g_i times its derivative along x_i. */
UND_VECTORISED static void add_correction(size_t count, double variance, const double *divergence,
                                          const double *z, double *x)
{
#pragma omp simd
    for (size_t i = 0; i < count; i++)
        x[i] += variance / 4 * divergence[i] * (z[i] * z[i] - 1);
}

static void add_diagonal_noise(und_step *step)
{
    const und_process *process = step->dynamics->process;
    const und_tile *tile = step->tile;
    const double scale = step->dynamics->stochasticity * sqrt(fabs(step->h));
    const und_diffusion_terms terms = {.g = und_scratch(tile, tile->dim),
                                       .divergence = und_scratch(tile, tile->dim)};
    und_tile_set_time(step->tile, step->from);
    process->diffusion(process->self, tile, step->x, terms);
    const double *z = und_draw_source_increments(step);
    und_add_diffusion_product(process, tile, terms.g, scale, z, step->x);
    add_correction(tile->dim * tile->width, scale * scale, terms.divergence, z, step->x);
}

static bool step_milstein(const void *, und_step *step)
{
    double *drift = und_scratch(step->tile, step->rows);
    und_drift(step, step->from, step->x, drift);
    if (und_has_diffusion_matrix(step->dynamics->process))
        add_diagonal_noise(step);
    else
        und_combine2(step->size, 1, step->x,
                     und_noise_scale(step, step->from) * sqrt(fabs(step->h)),
                     und_draw_source_increments(step), step->x);
    und_combine2(step->size, 1, step->x, step->h, drift, step->x);
    return true;
}

static bool create_milstein(void *, const und_setup *setup, und_integrator *integrator)
{
    const bool is_coupled = und_has_diffusion_matrix(setup->process) &&
                            setup->process->noise_dependence == UND_COUPLED_NOISE;
    *integrator = (und_integrator){
        .step = step_milstein,
        .strong_order = is_coupled ? 0.5 : 1,
        .weak_order = 1,
        .stays_off_end = true,
        .support.noise_types = UND_SET_OF(UND_ADDITIVE_NOISE) | UND_SET_OF(UND_DIAGONAL_NOISE),
    };
    return true;
}

const und_plugin undiffuse_plugin = {
    .abi_version = UND_ABI_VERSION,
    .kind = UND_INTEGRATOR,
    .name = "milstein",
    .summary = "strong order 1 for SDEs with diagonal noise, one evaluation per step",
    .create.integrator = create_milstein,
};
