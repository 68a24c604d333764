/* Converts a graph's logits to the leave-one-out posterior. */
#ifndef UND_MODELS_ONNX_LOGITS_H
#define UND_MODELS_ONNX_LOGITS_H

#include <undiffuse/categorical.h>

typedef struct onnx_logit_format {
    const und_process *process;
    size_t logit_count;    /* at each site */
    bool is_leave_one_out; /* otherwise the logits are the denoiser's */
} onnx_logit_format;

/* Fills one lane of query->probabilities from logits[dim][format->logit_count], which it
 * overwrites. Returns false if a site's logits contain NaN or have no finite maximum. */
bool und_onnx_convert_logits(const onnx_logit_format *format, const und_tile *tile, size_t lane,
                             double *logits, const und_symbol_query *query);

#endif
