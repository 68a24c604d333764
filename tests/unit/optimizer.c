#include "harness/gradient_check.h"

#include "app/stages/train/optimizer.h"
#include "app/yaml/yaml.h"

#include <math.h>
#include <undiffuse/matrix.h>

enum { CHECKED_STEP_COUNT = 15 };
enum { WEIGHT_COUNT = 4100 * UND_LANES, ITERATION_COUNT = 100 }; /* more than one chunk */

static und_optimizer parse_optimizer(const char *yaml)
{
    und_error error = {};
    const und_node *node;
    und_optimizer optimizer = {};
    REQUIRE_OK(und_yaml_parse(yaml, (und_place){}, get_test_arena(), &node, &error) &&
                   und_params_read(und_optimizer_params, node, "optimizer", &optimizer,
                                   get_test_arena(), &error) &&
                   und_optimizer_resolve_settings(&optimizer, ITERATION_COUNT, 0.01,
                                                  &(und_setup){.error = &error, .node = node}),
               &error);
    return optimizer;
}

static und_optimizer_state create_state()
{
    return (und_optimizer_state){.count = WEIGHT_COUNT,
                                 .weights = generate_random_floats(WEIGHT_COUNT, 1),
                                 .average = generate_random_floats(WEIGHT_COUNT, 0),
                                 .momentum = generate_random_floats(WEIGHT_COUNT, 0),
                                 .mean_square = generate_random_floats(WEIGHT_COUNT, 0),
                                 .mean_gradient_norm =
                                     und_alloc(get_test_arena(), 1, sizeof(double))};
}

static void test_adam_and_rmsprop_match_published_updates()
{
    for (int is_adam = 0; is_adam < 2; is_adam++) {
        const und_optimizer optimizer = parse_optimizer(
            is_adam ? "{warmup: 0, decay: none, clip: 0, average: 0.5}"
                    : "{type: rmsprop, warmup: 0, decay: none, clip: 0, average: 0.5}");
        const und_optimizer_state state = create_state();
        const size_t last_index = WEIGHT_COUNT - 1;
        double weight = state.weights[last_index];
        double average = weight;
        double mean = 0;
        double mean_square = 0;
        for (size_t n = 1; n <= CHECKED_STEP_COUNT; n++) {
            const float *gradient = generate_random_floats(WEIGHT_COUNT, 1);
            CHECK(und_optimizer_step(&optimizer, &state, n - 1, gradient, 0.5));
            double g = 0.5 * gradient[last_index];
            average = weight + fmin(0.5, (n - 1) / (n + 9.0)) * (average - weight);
            mean = 0.9 * mean + 0.1 * g;
            mean_square =
                is_adam ? 0.99 * mean_square + 0.01 * g * g : 0.9 * mean_square + 0.1 * g * g;
            weight -= is_adam ? 0.01 * mean / (1 - pow(0.9, n)) /
                                    (sqrt(mean_square / (1 - pow(0.99, n))) + 1e-8)
                              : 0.01 * g / (sqrt(mean_square) + 1e-8);
        }
        CHECK_NEAR(state.weights[last_index], weight, 1e-5); /* tens of float ulps */
        CHECK_NEAR(state.average[last_index], average, 1e-5);
    }
}

static void test_learning_rate_warms_up_and_decays()
{
    und_optimizer optimizer = parse_optimizer("{learning_rate: 1, warmup: 20}");
    CHECK_NEAR(und_optimizer_get_learning_rate(&optimizer, 9), 0.5, 1e-15);
    CHECK_NEAR(und_optimizer_get_learning_rate(&optimizer, 20), 1, 1e-15);
    CHECK_NEAR(und_optimizer_get_learning_rate(&optimizer, 40), (1 + M_SQRT1_2) / 2, 1e-15);
    optimizer = parse_optimizer("{learning_rate: 1, warmup: 20, decay: linear}");
    CHECK_NEAR(und_optimizer_get_learning_rate(&optimizer, 40), 0.75, 1e-15);
    optimizer = parse_optimizer("{learning_rate: 1, warmup: 20, decay: exponential}");
    CHECK_NEAR(und_optimizer_get_learning_rate(&optimizer, 60), sqrt(0.1), 1e-15);
}

static double step_and_get_momentum_norm(const und_optimizer *optimizer,
                                         const und_optimizer_state *state, double std)
{
    CHECK(und_optimizer_step(optimizer, state, 0, generate_random_floats(WEIGHT_COUNT, std), 1));
    double sum = 0;
    for (size_t i = 0; i < WEIGHT_COUNT; i++)
        sum += pow(state->momentum[i], 2);
    return sqrt(sum);
}

static void test_gradients_are_clipped_to_explicit_or_typical_norm()
{
    und_optimizer optimizer = parse_optimizer("{beta1: 0, clip: 2}");
    und_optimizer_state state = create_state();
    CHECK_NEAR(step_and_get_momentum_norm(&optimizer, &state, 1), 2,
               1e-5); /* float rounding error */

    optimizer = parse_optimizer("{beta1: 0}");
    state = create_state();
    double typical_norm = step_and_get_momentum_norm(&optimizer, &state, 1);
    CHECK_NEAR(typical_norm, sqrt(WEIGHT_COUNT), 5 * M_SQRT1_2); /* five standard errors */
    CHECK_NEAR(step_and_get_momentum_norm(&optimizer, &state, 1000) / typical_norm, 5, 1e-4);
}

static void test_non_finite_gradient_leaves_state_unchanged()
{
    const und_optimizer optimizer = parse_optimizer("{}");
    const und_optimizer_state state = create_state();
    const float initial_weight = state.weights[0];
    float *gradient = generate_random_floats(WEIGHT_COUNT, 1);
    gradient[WEIGHT_COUNT - 1] = NAN;
    CHECK(!und_optimizer_step(&optimizer, &state, 0, gradient, 1));
    CHECK(state.weights[0] == initial_weight && state.average[0] == 0 && state.momentum[0] == 0);
}

static void test_weight_decay_excludes_objective_parameters()
{
    const und_optimizer optimizer = parse_optimizer("{warmup: 0, weight_decay: 10}");
    und_optimizer_state state = create_state();
    state.weight_decay_count = WEIGHT_COUNT - UND_LANES;
    const float *initial_weights =
        und_copy(get_test_arena(), state.weights, WEIGHT_COUNT, sizeof(float));
    CHECK(und_optimizer_step(&optimizer, &state, 0, generate_random_floats(WEIGHT_COUNT, 0), 1));
    CHECK_NEAR(state.weights[state.weight_decay_count - 1] /
                   initial_weights[state.weight_decay_count - 1],
               0.9, 1e-6); /* rounding error */
    CHECK(state.weights[state.weight_decay_count] == initial_weights[state.weight_decay_count]);
}

/* The gradient's singular values span a factor of 50 or more. Those of the update must be nearly
 * equal, and Adam must update the weights outside the matrix. */
static void test_muon_update_is_orthogonal()
{
    enum {
        SIDE = 8,
        BLOCK_COUNT = 3,
        BLOCK_STRIDE = SIDE * SIDE + UND_LANES,
        COLUMNS = BLOCK_COUNT * SIDE
    };
    const und_optimizer optimizer = parse_optimizer("{type: muon, warmup: 0}");
    und_layer layer = {.matrix = {SIDE, SIDE, BLOCK_COUNT, BLOCK_STRIDE}};
    und_optimizer_state state = create_state();
    state.network = &(und_network){.layers = (und_layer *[]){&layer}, .layer_count = 1};
    state.weights = generate_random_floats(WEIGHT_COUNT, 0);
    float *gradient = generate_random_floats(WEIGHT_COUNT, 1);
    for (size_t i = 0; i < COLUMNS; i++)
        gradient[i / SIDE * BLOCK_STRIDE + i % SIDE] *= 50;
    CHECK(und_optimizer_step(&optimizer, &state, 0, gradient, 1));

    double gram[SIDE * SIDE] = {}, eigenvalues[SIDE], axes[SIDE * SIDE], descent = 0;
    for (size_t i = 0; i < SIDE * SIDE; i++)
        for (size_t k = 0; k < COLUMNS; k++) {
            const size_t index = k / SIDE * BLOCK_STRIDE + i / SIDE * SIDE + k % SIDE;
            gram[i] +=
                state.weights[index] * state.weights[index - i / SIDE * SIDE + i % SIDE * SIDE];
            descent -= state.weights[index] * gradient[index];
        }
    und_symmetric_eigen(SIDE, gram, eigenvalues, axes);
    for (size_t i = 0; i < SIDE; i++) /* five iterations give 0.68 to 1.14 */
        CHECK_NEAR(sqrt(eigenvalues[i]) / (0.01 * 0.2 * sqrt(COLUMNS)), 0.91, 0.24);
    CHECK(descent > 0);
    CHECK_NEAR(fabsf(state.weights[SIDE * SIDE]), 0.01,
               1e-6); /* Adam's first step = learning rate */
}

SUITE(optimizer, TEST(test_muon_update_is_orthogonal),
      TEST(test_weight_decay_excludes_objective_parameters),
      TEST(test_adam_and_rmsprop_match_published_updates),
      TEST(test_learning_rate_warms_up_and_decays),
      TEST(test_gradients_are_clipped_to_explicit_or_typical_norm),
      TEST(test_non_finite_gradient_leaves_state_unchanged))
