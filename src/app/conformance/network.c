#include "app/conformance/network.h"

#include "app/conformance/finite_differences.h"

#include <math.h>
#include <undiffuse/nn.h>

enum { DIRECTION_COUNT = 4 };

static constexpr double perturbation_scale = 0.02;
/* Large enough that single-precision rounding error, divided by this step, stays small. */
static constexpr double weight_step = 2e-4;

static float *generate_random_floats(size_t count, uint64_t stream, und_arena *arena)
{
    float *values = und_take(arena, count, sizeof *values);
    und_noise noise = {.key = und_noise_key_for(0, "network"), .particle = stream};
    und_random_weights(&noise, 0, count, 1, values);
    return values;
}

void und_network_perturb_weights(und_network *network)
{
    und_arena *arena = und_arena_new();
    und_network_initialise(network, und_noise_key_for(0, "weights"));
    const float *perturbation = generate_random_floats(network->weight_count, 0, arena);
    for (size_t i = 0; i < network->weight_count; i++)
        network->weights[i] += (float)perturbation_scale * perturbation[i];
    und_arena_free(arena);
}

/* The inner product of the output with a fixed cotangent, on fixed inputs. Adds its gradient to
 * `gradient` unless that is nullptr. */
static double compute_backbone_loss(const void *self, const float *weights, float *gradient)
{
    const und_fixture *fixture = self;
    const und_network *network = fixture->model.network;
    und_arena *arena = und_arena_new();
    und_tile tile = und_fixture_create_tile(fixture, arena);
    if (network->sequence_length) {
        tile = und_tile_new(arena, 1, und_network_get_pass_width(network), tile.noise.key);
        tile.count = network->sequences_per_pass * network->sequence_length;
    }
    und_fixture_randomize_times(fixture, &tile);
    const size_t size = network->state->rows * tile.width;
    const size_t output_size = network->output->rows * tile.width;
    und_pass pass = und_pass_new(network, &tile, weights, gradient != nullptr);
    const float *state = generate_random_floats(size, 1, arena);
    for (size_t i = 0; i < size; i++)
        pass.state[i] = state[i];
    for (size_t lane = 0; lane < tile.width; lane++)
        pass.phase[lane] = (float)(tile.t[lane] / network->process->t_max);

    const float *output = und_pass_forward(&pass);
    float *cotangent = generate_random_floats(output_size, 2, arena);
    double sum = 0;
    for (size_t i = 0; i < output_size; i++)
        sum += (double)output[i] * cotangent[i];
    if (gradient)
        und_pass_backward(&pass, cotangent, gradient, nullptr);
    und_arena_free(arena);
    return sum;
}

static const float *move_parameters(size_t count, const float *parameters, const float *direction,
                                    double step, und_arena *arena)
{
    float *moved = und_take(arena, count, sizeof *moved);
    for (size_t i = 0; i < count; i++)
        moved[i] = (float)(parameters[i] + step * direction[i]);
    return moved;
}

void und_check_loss_gradient(und_check_context *context, const char *description,
                             und_loss_function *compute_loss, const void *self, size_t count,
                             const float *parameters)
{
    und_arena *arena = und_arena_new();
    float *gradient = und_alloc(arena, count, sizeof *gradient);
    compute_loss(self, parameters, gradient);

    double analytic[DIRECTION_COUNT] = {}, numerical[DIRECTION_COUNT];
    for (size_t k = 0; k < DIRECTION_COUNT; k++) {
        const float *direction = generate_random_floats(count, 3 + k, arena);
        for (size_t i = 0; i < count; i++)
            analytic[k] += (double)gradient[i] * direction[i];
        const float *forward = move_parameters(count, parameters, direction, weight_step, arena);
        const float *backward = move_parameters(count, parameters, direction, -weight_step, arena);
        numerical[k] =
            (compute_loss(self, forward, nullptr) - compute_loss(self, backward, nullptr)) /
            (2 * weight_step);
    }
    und_check_record_relative_error(
        context, description,
        und_compute_relative_error(DIRECTION_COUNT, analytic, numerical, arena));
    und_arena_free(arena);
}

void und_check_gradients(und_check_context *context, const und_fixture *fixture)
{
    const und_network *network = fixture->model.network;
    und_check_loss_gradient(context, "the gradient of the weights matches finite differences",
                            compute_backbone_loss, fixture, network->weight_count,
                            network->weights);
}
