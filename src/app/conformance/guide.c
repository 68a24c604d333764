/* Checks that a guided run stays finite, is independent of the thread count and tiling, and samples
 * the posterior. */
#include "app/conformance/determinism.h"
#include "app/conformance/guide_posterior.h"

static void compute_guide_outputs(const void *self, und_tile *tile, double *out)
{
    und_run_guided_tile(self, tile, out, &(und_error){});
}

static void check_guide(und_check_context *context, und_fixture *fixture,
                        und_fixture *threaded_fixture)
{
    const und_sampler *sampler = &fixture->sampler;
    fixture->model.width = sampler->width;
    und_tile tile = und_fixture_create_tile(fixture, context->setup.arena);
    und_error error = {};
    bool is_finished = und_run_guided_tile(sampler, &tile, und_scratch(&tile, tile.dim), &error);
    und_check_record_result(context, is_finished, "a guided run stays finite%s%s",
                            is_finished ? "" : ": ", error.message);
    und_check_determinism(context,
                          &(und_determinism_case){.compute_outputs = compute_guide_outputs,
                                                  .self = sampler,
                                                  .threaded_self = &threaded_fixture->sampler,
                                                  .dim = tile.dim,
                                                  .row_count = tile.dim,
                                                  .width = sampler->width});
    und_check_guide_posterior(context, fixture);
}

bool und_check_guide(und_check_context *context)
{
    return und_check_fixtures(context, UND_GUIDE, check_guide);
}
