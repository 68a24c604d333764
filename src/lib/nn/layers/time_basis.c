/* The `bumps` output layer of Sohl-Dickstein et al. 2015, Eqs. 62-63: a backbone without a time
 * input outputs coefficients for a fixed basis of normalized Gaussians in time. */
#include <undiffuse/nn.h>
#include <undiffuse/vector_math.h>

#include <string.h>

UND_VECTORISED static void forward_basis(const und_layer *layer, const und_layer_call *call)
{
    const und_network_settings *settings = layer->self;
    const size_t width = call->width;
    const float interval_count = (float)(layer->rows - 1);
    const float exponent_scale = (float)(0.5 / (settings->bump_width * settings->bump_width));
    float *total = memset(und_float_scratch(call->tile, 1), 0, width * sizeof(float));
    for (size_t basis_index = 0; basis_index < layer->rows; basis_index++)
#pragma omp simd
        for (size_t lane = 0; lane < width; lane++) {
            /* Relative to the nearest basis function, so that narrow ones do not all underflow. */
            float position = call->in[0][lane] * interval_count;
            float distance = position - (float)basis_index;
            float min_distance = position - rintf(position);
            float basis_value =
                und_expf(exponent_scale * (min_distance - distance) * (min_distance + distance));
            call->out[basis_index * width + lane] = basis_value;
            total[lane] += basis_value;
        }
    for (size_t basis_index = 0; basis_index < layer->rows; basis_index++)
#pragma omp simd
        for (size_t lane = 0; lane < width; lane++)
            call->out[basis_index * width + lane] /= total[lane];
}

UND_VECTORISED static void forward_weighted_sum(const und_layer *layer, const und_layer_call *call)
{
    const size_t width = call->width;
    for (size_t row = 0; row < layer->rows; row++) {
        float *out = memset(call->out + row * width, 0, width * sizeof(float));
        for (size_t basis_index = 0; basis_index < layer->inputs[1]->rows; basis_index++) {
            const float *coefficient = call->in[0] + (basis_index * layer->rows + row) * width;
#pragma omp simd
            for (size_t lane = 0; lane < width; lane++)
                out[lane] += coefficient[lane] * call->in[1][basis_index * width + lane];
        }
    }
}

UND_VECTORISED static void backward_weighted_sum(const und_layer *layer, const und_layer_call *call)
{
    const size_t width = call->width;
    for (size_t basis_index = 0; call->in_gradient[0] && basis_index < layer->inputs[1]->rows;
         basis_index++)
        for (size_t row = 0; row < layer->rows; row++) {
            float *gradient = call->in_gradient[0] + (basis_index * layer->rows + row) * width;
#pragma omp simd
            for (size_t lane = 0; lane < width; lane++)
                gradient[lane] += call->out_gradient[row * width + lane] *
                                  call->in[1][basis_index * width + lane];
        }
}

const und_layer *und_sum_bumps(und_network *network, const und_layer *coefficients)
{
    const size_t basis_count = network->settings->bumps;
    und_network_check(network, coefficients->rows % basis_count == 0,
                      "layer %zu: coefficient row count %zu is not a multiple of bumps = %zu",
                      coefficients->index, coefficients->rows, basis_count);
    und_layer basis = {
        .self = network->settings,
        .inputs = {network->phase},
        .rows = basis_count,
        .forward = forward_basis,
    };
    und_layer sum = {
        .inputs = {coefficients, und_add_layer(network, basis)},
        .rows = coefficients->rows / basis_count,
        .image = coefficients->image,
        .forward = forward_weighted_sum,
        .backward = backward_weighted_sum,
    };
    sum.image.channels /= basis_count;
    return und_add_layer(network, sum);
}
