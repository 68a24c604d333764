#include "models/onnx/logits.h"

#include <undiffuse/vector_math.h>

/* At sigma = 0 the denoiser has no information about the other symbols. */
static constexpr double min_sigma = 1e-30;

/* Replaces logits[count] with their exponentials, relative to the maximum, and returns the sum. */
UND_VECTORISED static double exponentiate_logits(size_t count, double *logits)
{
    double maximum = -INFINITY, sum = 0;
    for (size_t k = 0; k < count; k++)
        maximum = logits[k] > maximum ? logits[k] : maximum;
#pragma omp simd reduction(+ : sum)
    for (size_t k = 0; k < count; k++) {
        logits[k] = und_exp(logits[k] - maximum);
        sum += logits[k];
    }
    return sum;
}

bool und_onnx_convert_logits(const onnx_logit_format *format, const und_tile *tile, size_t lane,
                             double *logits, const und_symbol_query *query)
{
    const size_t symbol_count = und_process_get_symbol_count(format->process);
    const bool has_mask = und_has_mask_symbol(format->process);
    for (size_t site = 0; site < tile->dim; site++, logits += format->logit_count) {
        const size_t symbol = (size_t)query->x[site * tile->width + lane];
        if (has_mask && symbol < symbol_count) {
            und_fill(symbol_count, 0, logits); /* unused, and often not finite in the graph */
        } else if (!has_mask && !format->is_leave_one_out) {
            /* The denoiser is mu(k) q(x | k), and q differs only for k = x. */
            const double noise = fmax(tile->sigma[lane], min_sigma) *
                                 und_categorical_get_stationary(format->process, symbol);
            logits[symbol] -= log1p(tile->alpha[lane] / noise);
        }
        const double sum = exponentiate_logits(symbol_count, logits);
        if (!isfinite(sum))
            return false;
        for (size_t k = 0; k < symbol_count; k++)
            query->probabilities[(site * symbol_count + k) * tile->width + lane] =
                (float)(logits[k] / sum);
    }
    return true;
}
