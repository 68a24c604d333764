/* A graph loaded into ONNX Runtime: the only code that touches that library. */
#ifndef UND_MODELS_ONNX_SESSION_H
#define UND_MODELS_ONNX_SESSION_H

#include <undiffuse/setup.h>

enum { ONNX_MAX_INPUTS = 3, ONNX_MAX_RANK = 8 };

typedef enum onnx_type { ONNX_FLOAT, ONNX_DOUBLE, ONNX_INT32, ONNX_INT64, ONNX_OTHER } onnx_type;

/* An input or the output. */
typedef struct onnx_tensor_info {
    const char *name;
    onnx_type type;
    size_t rank;
    int64_t shape[ONNX_MAX_RANK]; /* -1 for a dynamic dimension */
} onnx_tensor_info;

typedef struct onnx_session {
    struct onnx_runtime *runtime;
    size_t input_count;
    onnx_tensor_info inputs[ONNX_MAX_INPUTS];
    onnx_tensor_info output; /* the graph's first */
} onnx_session;

/* The session lasts as long as the setup's arena. */
bool und_onnx_open_session(onnx_session *session, const char *path, const und_setup *setup);

/* Any thread. All dynamic dimensions must already be resolved. Values are row-major, and are
 * converted to and from the tensors' element types. */
bool und_onnx_run_session(const onnx_session *session, const double *const *inputs, double *output,
                          und_arena *scratch, und_error *error);

#endif
