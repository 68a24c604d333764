#include "harness/gradient_check.h"

#include <math.h>
#include <string.h>
#include <undiffuse/attention.h>
#include <undiffuse/channels_last.h>
#include <undiffuse/image_layers.h>

static void compute_brownian_instant(const void *, double t, und_instant *at)
{
    at->alpha = 1;
    at->sigma = sqrt(t);
}

typedef struct fixture {
    und_error error;
    und_setup setup;
    und_data data;
    und_network_settings settings;
    und_model model;
    und_network *net;
    und_tile tile;
    size_t size; /* of the state */
    float *state, *direction;
} fixture;

static fixture *create_fixture(und_image_shape image, size_t width)
{
    static const und_process process = {
        .family = UND_LINEAR, .t_max = 1, .at = compute_brownian_instant};
    const size_t dim = image.channels * image.rows * image.columns;
    double *ones = und_alloc(get_test_arena(), dim, sizeof *ones);
    und_fill(dim, 1, ones);
    fixture *self = und_alloc(get_test_arena(), 1, sizeof *self);
    self->data = (und_data){.dim = dim, .image = image, .mean = ones, .variance = ones};
    self->setup = (und_setup){.arena = get_test_arena(),
                              .error = &self->error,
                              .node = und_node_text(get_test_arena(), "fixture"),
                              .data = &self->data,
                              .process = &process};
    REQUIRE_OK(und_params_read(und_network_params, nullptr, "fixture", &self->settings,
                               get_test_arena(), &self->error),
               &self->error);
    self->net = und_image_network_new(&self->settings, &self->setup, &self->model);
    REQUIRE_OK(self->net, &self->error);
    self->tile = und_tile_new(get_test_arena(), dim, width, (und_noise_key){});
    self->size = dim * width;
    self->state = generate_random_floats(self->size, 1);
    self->direction = generate_random_floats(self->size, 1);
    return self;
}

/* Adds a 1x1 readout from `features` to the shape of the state, and randomizes the weights. */
static void finalize_network(fixture *self, const und_layer *features)
{
    REQUIRE_OK(
        und_network_finish(self->net, und_image_readout(self->net, features, true), &self->setup),
        &self->error);
    self->net->weights = generate_random_floats(self->net->weight_count, 0.3);
}

static und_pass run_pass(const fixture *self, bool differentiable)
{
    und_pass pass = und_pass_new(self->net, &self->tile, self->net->weights, differentiable);
    memcpy(pass.state, self->state, self->size * sizeof(float));
    for (size_t lane = 0; lane < self->tile.width; lane++)
        pass.phase[lane] = (float)lane / self->tile.width;
    und_pass_forward(&pass);
    return pass;
}

/* Returns dot(output, direction) from an inference pass, whose layers share memory, unlike those of
 * the differentiable pass. */
static double project_output(void *context)
{
    const fixture *self = context;
    und_mark mark = und_arena_mark(get_test_arena());
    const float *output = run_pass(self, false).values[self->net->output->index];
    double sum = 0;
    for (size_t i = 0; i < self->size; i++)
        sum += (double)output[i] * self->direction[i];
    und_arena_rewind(get_test_arena(), mark);
    return sum;
}

/* The state has many values, so its gradient is checked along random directions only. */
typedef struct subspace {
    fixture *parent;
    const float *origin, *directions;
    float coordinates[UND_LANES];
} subspace;

static double project_output_in_subspace(void *context)
{
    const subspace *self = context;
    const size_t size = self->parent->size;
    memcpy(self->parent->state, self->origin, size * sizeof(float));
    for (size_t k = 0; k < UND_LANES; k++)
        und_add_multiple(size, self->coordinates[k], self->directions + k * size,
                         self->parent->state);
    return project_output(self->parent);
}

static void check_image_gradients(fixture *self, const und_layer *features)
{
    finalize_network(self, features);
    const size_t count = self->net->weight_count;
    float *weight_gradient = und_alloc(get_test_arena(), count, sizeof(float));
    float *state_gradient = generate_random_floats(self->size, 1);
    const und_pass pass = run_pass(self, true);
    und_pass_backward(&pass, und_copy(get_test_arena(), self->direction, self->size, sizeof(float)),
                      weight_gradient, state_gradient);
    check_gradient(project_output, self, count, self->net->weights, weight_gradient);

    subspace state_subspace = {
        .parent = self,
        .origin = und_copy(get_test_arena(), self->state, self->size, sizeof(float)),
        .directions = generate_random_floats(UND_LANES * self->size, 1)};
    float directional_derivatives[UND_LANES];
    for (size_t k = 0; k < UND_LANES; k++)
        directional_derivatives[k] =
            und_lane_dot(self->size, state_gradient, state_subspace.directions + k * self->size);
    check_gradient(project_output_in_subspace, &state_subspace, UND_LANES,
                   state_subspace.coordinates, directional_derivatives);
}

static float get_pixel(const und_pass *pass, const und_layer *layer, size_t channel, size_t row,
                       size_t column, size_t lane)
{
    const und_image_shape image = layer->image;
    if (row >= image.rows || column >= image.columns)
        return 0;
    const size_t index = (channel * image.rows + row) * image.columns + column;
    return pass->values[layer->index][index * pass->tile->width + lane];
}

static double compute_direct_convolution(const und_pass *pass, const und_layer *layer, size_t side,
                                         size_t index)
{
    const und_image_shape image = layer->image;
    const size_t lane = index % pass->tile->width, element_index = index / pass->tile->width;
    const size_t column = element_index % image.columns,
                 row = element_index / image.columns % image.rows;
    const size_t channel = element_index / image.columns / image.rows;
    const size_t input_count = layer->inputs[0]->image.channels;
    const size_t tap_stride = (layer->weight_count - image.channels) / (side * side);
    const float *weights = pass->weights + layer->first_weight;
    double sum = weights[side * side * tap_stride + channel];
    for (size_t tap = 0; tap < side * side; tap++)
        for (size_t input = 0; input < input_count; input++)
            sum += (double)weights[tap * tap_stride + channel * input_count + input] *
                   get_pixel(pass, layer->inputs[0], input, row + tap / side - side / 2,
                             column + tap % side - side / 2, lane);
    return sum;
}

static void test_convolutions_match_direct_sum()
{
    static const struct {
        und_image_shape image;
        size_t channels, width;
    } cases[] = {
        {{1, 1, 1}, 1, 16}, {{3, 5, 7}, 8, 32}, {{7, 13, 18}, 11, 16}, {{32, 4, 8}, 20, 16}};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        for (size_t side = 1; side <= 3; side += 2) {
            set_test_context("case %zu, %zux%zu", i, side, side);
            fixture *self = create_fixture(cases[i].image, cases[i].width);
            const und_convolution_shape shape = {cases[i].channels, .pixelwise = side == 1};
            const und_layer *layer = und_convolve(self->net, self->net->state, shape);
            finalize_network(self, layer);
            const und_pass pass = run_pass(self, true);
            double max_error = 0;
            for (size_t k = 0; k < layer->rows * cases[i].width; k++)
                max_error =
                    fmax(max_error, fabs(pass.values[layer->index][k] -
                                         compute_direct_convolution(&pass, layer, side, k)));
            /* Winograd transforms amplify float rounding error some tens of times. */
            CHECK_NEAR(max_error / (side * sqrt(cases[i].image.channels)), 0, 5e-6);
        }
}

/* The sizes cover every remainder loop of the kernels, and more than one batch of patches. */
static void test_convolution_gradients_match_finite_differences()
{
    const und_image_shape images[] = {{2, 9, 10}, {5, 3, 5}};
    for (size_t i = 0; i < 2; i++)
        for (int pixelwise = 0; pixelwise < 2; pixelwise++) {
            set_test_context("image %zu, pixelwise %d", i, pixelwise);
            fixture *self = create_fixture(images[i], (i + 1) * UND_LANES);
            und_convolution_shape shape = {4 + i, pixelwise, .activation = UND_TANH};
            shape.addend = und_convolve(self->net, self->net->state, shape);
            check_image_gradients(self, und_convolve(self->net, shape.addend, shape));
        }
}

static void test_pooling_then_upsampling_gives_block_means()
{
    fixture *self = create_fixture((und_image_shape){2, 3, 5}, UND_LANES);
    const und_layer *x = self->net->state;
    const und_layer *sum = und_add_enlarged(self->net, und_pool(self->net, x), x);
    finalize_network(self, sum);
    const und_pass pass = run_pass(self, true);
    for (size_t row = 0; row < 3; row++)
        for (size_t column = 0; column < 5; column++) {
            double total = 0;
            for (size_t k = 0; k < 4; k++)
                total += get_pixel(&pass, x, 1, row / 2 * 2 + k / 2, column / 2 * 2 + k % 2, 3);
            double mean = total / (row < 2 ? 2 : 1) / (column < 4 ? 2 : 1);
            CHECK_NEAR(get_pixel(&pass, sum, 1, row, column, 3),
                       get_pixel(&pass, x, 1, row, column, 3) + mean,
                       1e-6); /* float rounding error */
        }
}

static void test_resampling_and_channel_shift_gradients_match_finite_differences()
{
    fixture *self = create_fixture((und_image_shape){2, 5, 6}, 2 * UND_LANES);
    und_network *net = self->net;
    const und_layer *shift = und_dense(net, (und_dense_shape){.inputs = {net->time}, .rows = 2});
    const und_layer *x = und_activate(net, und_add_enlarged(net, shift, net->state), UND_TANH);
    check_image_gradients(self, und_add_enlarged(net, und_pool(net, und_pool(net, x)), x));
}

static void test_modulated_normalization_gradients_match_finite_differences()
{
    fixture *self = create_fixture((und_image_shape){4, 3, 2}, 2 * UND_LANES);
    und_network *net = self->net;
    const und_normalise_shape shape = {
        .groups = 2,
        .modulation = und_dense(net, (und_dense_shape){.inputs = {net->time}, .rows = 8}),
        .activation = UND_SILU,
    };
    check_image_gradients(self, und_normalise(net, net->state, shape));
}

/* A gray ramp has zero second differences and zero color differences. */
static void test_difference_features_are_scaled_by_noise_level()
{
    enum {
        CHANNEL_COUNT = 3,
        SIDE = 4,
        HORIZONTAL_DIFFERENCE_CHANNEL = CHANNEL_COUNT - 1,
        FIRST_EDGE_CHANNEL = 9 * CHANNEL_COUNT - 1
    };
    fixture *self = create_fixture((und_image_shape){CHANNEL_COUNT, SIDE, SIDE}, UND_LANES);
    const double edge = 1.01, ramp_step = 0.003, level = self->settings.min_level; /* of lane 0 */
    for (size_t i = 0; i < self->size; i++)
        self->state[i] = (float)(ramp_step * (double)(i / UND_LANES % SIDE));
    const und_layer *features = und_fine_detail(self->net, &edge, 1);
    finalize_network(self, features);
    const und_pass pass = run_pass(self, true);
    REQUIRE_OK(features->image.channels == FIRST_EDGE_CHANNEL + CHANNEL_COUNT, &self->error);
    for (size_t channel = 0; channel < features->image.channels; channel++) {
        double difference = channel == HORIZONTAL_DIFFERENCE_CHANNEL
                                ? 2 * ramp_step * sqrt(CHANNEL_COUNT / 2.0)
                                : 0;
        if (channel >= FIRST_EDGE_CHANNEL)
            difference = 1 + ramp_step - edge; /* the fixture data has mean 1 and variance 1 */
        set_test_context("channel %zu", channel);
        CHECK_NEAR(get_pixel(&pass, features, channel, 1, 1, 0),
                   difference / hypot(difference, 4 * level),
                   1e-4); /* float rounding error divided by the noise level */
    }
}

static void test_difference_feature_gradients_match_finite_differences()
{
    fixture *self = create_fixture((und_image_shape){2, 3, 4}, 2 * UND_LANES);
    const double edge = 0.5;
    self->settings.min_level = 0.3; /* far above the finite-difference step */
    check_image_gradients(self, und_fine_detail(self->net, &edge, 1));
}

static void test_sequential_layers_reuse_activation_memory()
{
    fixture *self = create_fixture((und_image_shape){1, 8, 8}, UND_LANES);
    const und_layer *x = self->net->state;
    for (int layer = 0; layer < 10; layer++)
        x = und_convolve(self->net, x, (und_convolution_shape){.channels = 8});
    finalize_network(self, x);
    CHECK(self->net->shared_rows < 3 * x->rows);
    CHECK(self->net->saved_rows > 10 * x->rows);
}

static const und_layer *add_attention(und_network *net, size_t channels, size_t head_count)
{
    const und_convolution_shape projection = {.channels = channels, .pixelwise = true};
    und_attention_shape shape = {.head_count = head_count};
    shape.query = und_convolve(net, net->state, projection);
    shape.key = und_convolve(net, net->state, projection);
    shape.value = und_convolve(net, net->state, projection);
    return und_attend(net, shape);
}

/* 9x9 pixels are two blocks of queries, the second with a partial vector. */
static void test_attention_matches_direct_sum()
{
    enum { SIDE = 9, PIXEL_COUNT = SIDE * SIDE, HEAD_SIZE = 3, HEAD_COUNT = 2 };
    fixture *self = create_fixture((und_image_shape){2, SIDE, SIDE}, UND_LANES);
    const und_layer *layer = add_attention(self->net, HEAD_COUNT * HEAD_SIZE, HEAD_COUNT);
    finalize_network(self, layer);
    const und_pass pass = run_pass(self, true);
    const float *query = pass.values[layer->inputs[0]->index];
    const float *key = pass.values[layer->inputs[1]->index];
    const float *value = pass.values[layer->inputs[2]->index];
    const size_t plane_size = PIXEL_COUNT * UND_LANES;
    for (size_t i = 0; i < layer->rows * UND_LANES; i += 7) {
        const size_t channel = i / plane_size, first = channel / HEAD_SIZE * HEAD_SIZE;
        double sum = 0, total_weight = 0;
        for (size_t source = i % UND_LANES; source < plane_size; source += UND_LANES) {
            double score = 0;
            for (size_t c = first; c < first + HEAD_SIZE; c++)
                score += query[c * plane_size + i % plane_size] * key[c * plane_size + source];
            const double weight = exp(score / sqrt(HEAD_SIZE));
            sum += weight * value[channel * plane_size + source];
            total_weight += weight;
        }
        /* Float rounding in sums of 81 terms of order 1. */
        CHECK_NEAR(pass.values[layer->index][i], sum / total_weight, 1e-5);
    }
}

static void test_attention_gradients_match_finite_differences()
{
    const und_image_shape images[] = {{2, 3, 2}, {2, 10, 7}};
    for (size_t i = 0; i < sizeof images / sizeof *images; i++) {
        fixture *self = create_fixture(images[i], UND_LANES);
        check_image_gradients(self, add_attention(self->net, 4, 2));
    }
}

static void test_mismatched_shapes_are_rejected()
{
    fixture *self = create_fixture((und_image_shape){2, 8, 8}, UND_LANES);
    und_network *net = self->net;
    const und_layer *sum = und_add_enlarged(net, net->state, und_pool(net, net->state));
    CHECK(!und_network_finish(net, und_image_readout(net, sum, true), &self->setup));
    CHECK_CONTAINS(self->error.message, "2x4x4 does not pool to the coarse shape 2x8x8");
}

/* Small channel counts exercise the padding. */
static void test_channels_last_gradients_match_finite_differences()
{
    for (und_kernel_type kernel = UND_STRIDE_2_KERNEL; kernel <= UND_STRIDE_2_END_KERNEL;
         kernel++) {
        fixture *self = create_fixture((und_image_shape){2, 2, 6}, UND_LANES);
        und_network *net = self->net;
        const und_layer *x = und_to_channels_last(net, net->state);
        const und_layer *time = und_convolve_channels_last(
            net, und_to_channels_last(net, net->phase), UND_LINEAR_KERNEL, 3, nullptr);
        const und_layer *h = und_convolve_channels_last(net, x, UND_3X3_KERNEL, 3,
                                                        und_apply_silu_channels_last(net, time));
        h = und_upsample_channels_last(net, und_convolve_channels_last(net, h, kernel, 2, nullptr));
        h = und_normalize_channels_last(net, und_concatenate_channels_last(net, h, x), 2, 1e-3,
                                        UND_SILU);
        h = und_convolve_channels_last(net, h, UND_1X1_KERNEL, 2, x);
        check_image_gradients(self, und_from_channels_last(net, h));
    }
}

SUITE(image_layers, TEST(test_channels_last_gradients_match_finite_differences),
      TEST(test_convolutions_match_direct_sum),
      TEST(test_convolution_gradients_match_finite_differences),
      TEST(test_pooling_then_upsampling_gives_block_means),
      TEST(test_resampling_and_channel_shift_gradients_match_finite_differences),
      TEST(test_modulated_normalization_gradients_match_finite_differences),
      TEST(test_difference_features_are_scaled_by_noise_level),
      TEST(test_difference_feature_gradients_match_finite_differences),
      TEST(test_attention_matches_direct_sum),
      TEST(test_attention_gradients_match_finite_differences),
      TEST(test_sequential_layers_reuse_activation_memory),
      TEST(test_mismatched_shapes_are_rejected))
