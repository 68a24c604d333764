/* The Gibbs corrector of categorical processes. */
#include <undiffuse/jump.h>

void und_jump_apply_gibbs_update(und_step *step, const und_instant *at, uint32_t number)
{
    enum { SITE, SYMBOL, UNIFORM_COUNT };
    const und_process *process = step->dynamics->process;
    und_tile *tile = step->tile;
    const size_t symbol_count = und_process_get_symbol_count(process), width = tile->width;
    const bool is_masked = und_has_mask_symbol(process);
    const und_mark mark = und_arena_mark(tile->scratch);
    double *u = und_scratch(tile, UNIFORM_COUNT);
    double *x = und_copy(tile->scratch, step->x, tile->dim * width, sizeof *x);
    und_site *sites = und_take(tile->scratch, width, sizeof *sites);
    float *m = und_take(tile->scratch, symbol_count + 1, sizeof *m);
    und_tile forked = *tile;
    forked.noise.key = und_noise_key_fork(tile->noise.key, "gibbs", number);
    und_draw_precise_uniforms(&forked, UND_DRAW_INTEGRATOR, UNIFORM_COUNT, u);
    for (uint32_t lane = 0; lane < width; lane++) {
        sites[lane] = (und_site){(uint32_t)(u[SITE * width + lane] * (double)tile->dim), lane};
        if (is_masked) /* the model provides mu only at a mask */
            x[sites[lane].index * width + lane] = (double)symbol_count;
    }
    und_tile_set_time(tile, at);
    const float *mu = und_jump_predict_sites(step, x, width, sites);
    step->shared_evaluations++;
    for (size_t lane = 0; lane < width; lane++, mu += symbol_count) {
        for (size_t k = 0; k < symbol_count + is_masked; k++)
            m[k] = (float)((k < symbol_count ? at->alpha * mu[k] : 0) +
                           at->sigma * und_categorical_get_stationary(process, k));
        und_jump_set_symbol(
            step, sites[lane],
            und_select_symbol(symbol_count + is_masked, m, 1, u[SYMBOL * width + lane]));
    }
    und_arena_rewind(tile->scratch, mark);
}
