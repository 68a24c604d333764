#include "harness/gradient_check.h"

#include <string.h>
#include <undiffuse/image_layers.h>

enum { CHANNELS = 2, SIDE = 3, PIXEL_COUNT = SIDE * SIDE, DIM = CHANNELS * PIXEL_COUNT };

static void compute_instant(const void *, double t, und_instant *at)
{
    *at = (und_instant){.t = t, .alpha = 1 - t / 3, .sigma = t / 3};
}

typedef struct fixture {
    und_error error;
    und_setup setup;
    und_network_settings settings;
    und_model model;
    und_network *network;
} fixture;

static fixture *create_fixture()
{
    static const double mean[DIM] = {}, variance[DIM] = {1, [PIXEL_COUNT] = 1};
    static const und_data data = {.dim = DIM,
                                  .image = {CHANNELS, SIDE, SIDE},
                                  .mean = mean,
                                  .variance = variance,
                                  .largest_scale = 1};
    static const und_process chain = {
        .family = UND_GAUSSIAN_CHAIN, .t_max = 2, .steps = 2, .at = compute_instant};
    fixture *self = und_alloc(get_test_arena(), 1, sizeof *self);
    self->setup = (und_setup){.arena = get_test_arena(),
                              .error = &self->error,
                              .node = und_node_text(get_test_arena(), "fixture"),
                              .data = &data,
                              .process = &chain};
    REQUIRE_OK(und_params_read(und_network_params, nullptr, "fixture", &self->settings,
                               get_test_arena(), &self->error),
               &self->error);
    self->network = und_network_new(&self->settings, &self->setup, &self->model);
    REQUIRE_OK(self->network, &self->error);
    return self;
}

/* Compares with the definition of PyTorch's conv2d, with padding 1. */
static void test_convolution_tensor_is_out_in_row_column()
{
    fixture *self = create_fixture();
    und_network *network = self->network;
    const und_layer *output =
        und_convolve(network, network->state, (und_convolution_shape){.channels = CHANNELS});
    REQUIRE_OK(und_network_finish(network, output, &self->setup), &self->error);
    network->weights = generate_random_floats(network->weight_count, 1);
    double filters[CHANNELS][CHANNELS][3][3], bias[CHANNELS];
    und_tensor_read(&network->tensors[0], network->weights, (double *)filters);
    und_tensor_read(&network->tensors[1], network->weights, bias);

    const und_tile tile = und_tile_new(get_test_arena(), DIM, UND_LANES, (und_noise_key){});
    const und_pass pass = und_pass_new(network, &tile, network->weights, false);
    const float *x = generate_random_floats(DIM * UND_LANES, 1);
    memcpy(pass.state, x, DIM * UND_LANES * sizeof *x);
    const float *y = und_pass_forward(&pass);
    for (size_t out = 0; out < CHANNELS; out++) {
        double expected = bias[out]; /* at the center pixel, whose window is the whole image */
        for (size_t i = 0; i < DIM; i++)
            expected += filters[out][i / PIXEL_COUNT][i / SIDE % SIDE][i % SIDE] * x[i * UND_LANES];
        /* float32 rounding, amplified by the Winograd transforms */
        CHECK_NEAR(y[(out * PIXEL_COUNT + PIXEL_COUNT / 2) * UND_LANES], expected, 1e-4);
    }
}

static void do_nothing(const und_layer *, const und_layer_call *)
{
}

static const und_layer *add_user_layer(und_network *network, const und_tensor *tensor)
{
    return und_add_layer(network, (und_layer){.inputs = {network->state},
                                              .rows = DIM,
                                              .weight_count = 5,
                                              .forward = do_nothing,
                                              .backward = do_nothing,
                                              .tensors = tensor,
                                              .tensor_count = tensor != nullptr});
}

static void test_layer_without_tensors_is_one_flat_tensor_in_both_formats()
{
    fixture *self = create_fixture();
    und_network *network = self->network;
    REQUIRE_OK(und_network_finish(network, add_user_layer(network, nullptr), &self->setup),
               &self->error);
    const double values[17] = {1, 2, 3, 4, 5, 6, 7};
    und_result tensor = {
        .name = "layer.0.weight", .rank = 1, .shape = {5}, .count = 5, .values = values + 1};
    REQUIRE_OK(und_network_load_weights(
                   network, &(und_result){.member_count = 1, .members = &tensor}, &self->error),
               &self->error);
    CHECK(network->weights[0] == 2 && network->weights[4] == 6);

    und_result version_1 = {.rank = 1, .shape = {16}, .count = 16, .values = values};
    REQUIRE_OK(und_network_load_weights(network, &version_1, &self->error), &self->error);
    CHECK(network->weights[0] == 1 && network->weights[4] == 5 && network->weights[5] == 0);
    version_1.count = version_1.shape[0] = 17;
    CHECK(!und_network_load_weights(network, &version_1, &self->error));
    CHECK_CONTAINS(self->error.message, "has 17 values, but the network has 16");
}

static void test_invalid_tensor_descriptions_are_rejected()
{
    static const struct {
        und_tensor tensor;
        const char *layer_name, *message;
    } cases[] = {
        {{.name = "w", .shape = {2, 3}}, "b", "ends at offset 5, but weight_count = 5"},
        {{.name = "w", .shape = {5}}, "b/c", "\"b/c.w\" is invalid"},
        {{.name = "weight", .shape = {5}}, "a", "\"a.weight\" is not unique"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        fixture *self = create_fixture();
        und_network *network = self->network;
        und_name_layer(network, add_user_layer(network, nullptr), "a");
        const und_layer *output = add_user_layer(network, &cases[i].tensor);
        und_name_layer(network, output, "%s", cases[i].layer_name);
        CHECK(!und_network_finish(network, output, &self->setup));
        CHECK_CONTAINS(self->error.message, cases[i].message);
    }
}

SUITE(tensors, TEST(test_convolution_tensor_is_out_in_row_column),
      TEST(test_layer_without_tensors_is_one_flat_tensor_in_both_formats),
      TEST(test_invalid_tensor_descriptions_are_rejected))
