/* Matching a graph's inputs and output to the data. */
#ifndef UND_MODELS_ONNX_IO_BINDING_H
#define UND_MODELS_ONNX_IO_BINDING_H

#include "models/onnx/session.h"

enum { ONNX_STATE, ONNX_TIME, ONNX_LABEL };

/* Reorders the inputs as in the enum above: by `names` where not nullptr, else in graph order.
 * `keys` are the experiment keys that supplied the names. */
bool und_onnx_order_inputs(onnx_session *session, const char *const *names, const char *const *keys,
                           const und_setup *setup);

/* Checks the types and shapes against setup->data, and resolves dynamic dimensions for `batch_size`
 * examples per call. A positive logit_count selects symbols as the state, and that many outputs for
 * each site. */
bool und_onnx_bind_shapes(onnx_session *session, size_t batch_size, size_t logit_count,
                          const und_setup *setup);

#endif
