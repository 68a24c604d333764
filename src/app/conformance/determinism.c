#include "app/conformance/determinism.h"

#include <math.h>
#include <undiffuse/parallel.h>

enum { DEFAULT_TILE_WIDTH = 64, TILE_COUNT = 6 };

/* A model with a fixed width may round differently in each lane, and may use single precision. */
static constexpr double fixed_width_tolerance = 1e-4;

typedef struct tile_batch {
    const und_determinism_case *test_case;
    const void *self;
    size_t width, first_particle;
    bool is_reversed;
    double *out; /* [tile_count][row_count][width] */
} tile_batch;

static void compute_tile(void *argument, size_t index)
{
    const tile_batch *batch = argument;
    if (batch->is_reversed)
        index = TILE_COUNT - 1 - index;
    und_arena *arena = und_arena_new();
    und_tile tile = und_tile_new(arena, batch->test_case->dim, batch->width,
                                 und_noise_key_for(0, "independence"));
    tile.noise.particle = batch->first_particle + index * batch->width;
    batch->test_case->compute_outputs(
        batch->self, &tile, batch->out + index * batch->test_case->row_count * batch->width);
    und_arena_free(arena);
}

static tile_batch run_batch(tile_batch batch, size_t tile_count, int thread_count, und_arena *arena)
{
    batch.out =
        und_alloc(arena, tile_count * batch.test_case->row_count * batch.width, sizeof *batch.out);
    int saved_thread_count = und_thread_count();
    und_set_thread_count(thread_count);
    und_parallel_for(tile_count, compute_tile, &batch);
    und_set_thread_count(saved_thread_count);
    return batch;
}

static double get_value(const tile_batch *batch, size_t particle, size_t row)
{
    size_t index = particle - batch->first_particle;
    return batch->out[(index / batch->width * batch->test_case->row_count + row) * batch->width +
                      index % batch->width];
}

/* Counts the particles, among `count` from other->first_particle, that differ from the baseline by
 * more than `tolerance` times a row's largest magnitude. */
static size_t count_differing_particles(const tile_batch *baseline, const tile_batch *other,
                                        size_t count, double tolerance, und_arena *arena)
{
    size_t differing_count = 0, first_particle = other->first_particle;
    bool *differs = und_alloc(arena, count, sizeof *differs);
    for (size_t row = 0; row < baseline->test_case->row_count; row++) {
        double max_magnitude = 0;
        for (size_t i = 0; i < count; i++)
            max_magnitude = fmax(max_magnitude, fabs(get_value(baseline, first_particle + i, row)));
        for (size_t i = 0; i < count; i++) {
            double a = get_value(baseline, first_particle + i, row),
                   b = get_value(other, first_particle + i, row);
            bool is_equal =
                a == b || fabs(a - b) <= tolerance * max_magnitude || (isnan(a) && isnan(b));
            differing_count += !is_equal && !differs[i];
            differs[i] |= !is_equal;
        }
    }
    return differing_count;
}

void und_check_determinism(und_check_context *context, const und_determinism_case *test_case)
{
    und_arena *arena = und_arena_new();
    size_t width = test_case->width ? test_case->width : DEFAULT_TILE_WIDTH;
    tile_batch baseline =
        run_batch((tile_batch){.test_case = test_case, .self = test_case->self, .width = width},
                  TILE_COUNT, 1, arena);

    tile_batch parallel = baseline;
    parallel.self = test_case->threaded_self;
    parallel.is_reversed = true;
    parallel = run_batch(parallel, TILE_COUNT, UND_CHECK_THREAD_COUNT, arena);
    size_t differing_count =
        count_differing_particles(&baseline, &parallel, TILE_COUNT * width, 0, arena);
    und_check_record_result(
        context, !differing_count, "results are bit-identical on 1 and %d threads%s",
        UND_CHECK_THREAD_COUNT, differing_count ? "; a callback must modify only its outputs" : "");

    tile_batch retiled = baseline;
    if (test_case->width)
        retiled.first_particle = UND_LANES;
    else
        retiled.width = 2 * width;
    retiled = run_batch(retiled, 1, 1, arena);
    differing_count = count_differing_particles(
        &baseline, &retiled, retiled.width, test_case->width ? fixed_width_tolerance : 0, arena);
    und_check_record_result(context, !differing_count,
                            "a particle does not depend on its lane index or the tile width%s",
                            differing_count ? "; use only a lane's own values, time and noise"
                                            : "");
    und_arena_free(arena);
}
