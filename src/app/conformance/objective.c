/* Checks an objective on a small network: its gradient, its determinism, and that descending the
 * gradient lowers the loss. */
#include "app/conformance/determinism.h"
#include "app/conformance/fixture.h"
#include "app/conformance/network.h"

#include <math.h>
#include <string.h>

enum { PADDING_LANE_COUNT = 5, DESCENT_STEP_COUNT = 20 };

/* The Euclidean length of each descent step; short enough for the loss to be nearly linear. */
static constexpr double descent_step_length = 2e-3;

typedef struct loss_problem {
    const und_fixture *fixture;
    size_t parameter_count;
    float *parameters;
} loss_problem;

static void set_extra_parameters(const und_fixture *fixture, const float *parameters)
{
    const und_objective *objective = &fixture->objective;
    if (objective->set_parameters)
        objective->set_parameters(objective->self,
                                  parameters + fixture->model.network->weight_count);
}

static loss_problem create_problem(const und_fixture *fixture, und_arena *arena)
{
    und_network *network = fixture->model.network;
    const und_objective *objective = &fixture->objective;
    loss_problem problem = {fixture, .parameter_count =
                                         network->weight_count + objective->extra_parameter_count};
    problem.parameters = und_alloc(arena, problem.parameter_count, sizeof(float));
    und_network_perturb_weights(network);
    memcpy(problem.parameters, network->weights, network->weight_count * sizeof(float));
    for (size_t i = 0; i < objective->extra_parameter_count; i++)
        problem.parameters[network->weight_count + i] = objective->initial_extra_parameters[i];
    set_extra_parameters(fixture, problem.parameters);
    return problem;
}

/* Fills loss[width] for the examples and times that tile->noise determines. */
static void compute_lane_losses(const und_fixture *fixture, und_tile *tile, const float *parameters,
                                float *gradient, double *loss)
{
    double *clean = und_scratch(tile, tile->dim);
    double *time_fraction = und_scratch(tile, 1);
    und_data_draw(&fixture->data, tile, clean);
    und_uniforms(&tile->noise, UND_DRAW_STAGE, 1, tile->width, time_fraction);
    fixture->objective.compute_loss(fixture->objective.self,
                                    &(und_batch){.tile = tile,
                                                 .network = fixture->model.network,
                                                 .clean = clean,
                                                 .time_fraction = time_fraction,
                                                 .parameters = parameters,
                                                 .gradient = gradient,
                                                 .loss = loss});
}

/* Sums over a fixed tile that has padding lanes, whose gradient the objective must exclude. */
static double compute_total_loss(const void *fixture, const float *parameters, float *gradient)
{
    und_arena *arena = und_arena_new();
    und_tile tile = und_fixture_create_tile(fixture, arena);
    tile.count -= PADDING_LANE_COUNT;
    double *loss = und_scratch(&tile, 1);
    set_extra_parameters(fixture, parameters);
    compute_lane_losses(fixture, &tile, parameters, gradient, loss);
    double sum = 0;
    for (size_t lane = 0; lane < tile.count; lane++)
        sum += loss[lane];
    und_arena_free(arena);
    return sum;
}

/* out[2][width]: the losses, computed without and with the gradient. */
static void compute_objective_outputs(const void *self, und_tile *tile, double *out)
{
    const loss_problem *problem = self;
    float *gradient = und_alloc(tile->scratch, problem->parameter_count, sizeof *gradient);
    compute_lane_losses(problem->fixture, tile, problem->parameters, nullptr, out);
    compute_lane_losses(problem->fixture, tile, problem->parameters, gradient, out + tile->width);
}

static void check_descent(und_check_context *context, const loss_problem *problem, und_arena *arena)
{
    float *parameters = problem->parameters;
    const double initial_loss = compute_total_loss(problem->fixture, parameters, nullptr);
    for (size_t step = 0; step < DESCENT_STEP_COUNT; step++) {
        float *gradient = und_alloc(arena, problem->parameter_count, sizeof *gradient);
        compute_total_loss(problem->fixture, parameters, gradient);
        double norm = 0;
        for (size_t i = 0; i < problem->parameter_count; i++)
            norm = hypot(norm, gradient[i]);
        for (size_t i = 0; norm > 0 && i < problem->parameter_count; i++)
            parameters[i] -= (float)(descent_step_length * gradient[i] / norm);
    }
    const double final_loss = compute_total_loss(problem->fixture, parameters, nullptr);
    und_check_record_result(context, final_loss < initial_loss,
                            "%d gradient steps lower the loss of a fixed batch (from %.6g to %.6g)",
                            DESCENT_STEP_COUNT, initial_loss, final_loss);
}

static void check_objective(und_check_context *context, und_fixture *fixture, und_fixture *threaded)
{
    und_arena *arena = und_arena_new();
    const loss_problem problem = create_problem(fixture, arena);
    const loss_problem threaded_problem = create_problem(threaded, arena);
    und_check_determinism(context,
                          &(und_determinism_case){.compute_outputs = compute_objective_outputs,
                                                  .self = &problem,
                                                  .threaded_self = &threaded_problem,
                                                  .dim = fixture->data.dim,
                                                  .row_count = 2,
                                                  .width = fixture->model.width});
    und_check_loss_gradient(context, "the gradient of the loss matches finite differences",
                            compute_total_loss, fixture, problem.parameter_count,
                            problem.parameters);
    check_descent(context, &problem, arena);
    und_arena_free(arena);
}

bool und_check_objective(und_check_context *context)
{
    return und_check_fixtures(context, UND_OBJECTIVE, check_objective);
}
