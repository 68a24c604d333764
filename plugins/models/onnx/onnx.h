/* A network that was trained elsewhere and exported to ONNX. */
#ifndef UND_MODELS_ONNX_ONNX_H
#define UND_MODELS_ONNX_ONNX_H

#include "models/onnx/io_binding.h"

#include <undiffuse/plugin.h>

/* `predicts` is a und_prediction, PREDICTS_V for v = alpha z - sigma x_0, or the logits of the
 * denoiser or of the leave-one-out posterior. */
enum { PREDICTS_V = UND_VELOCITY + 1, PREDICTS_LOGITS, PREDICTS_LEAVE_ONE_OUT };
static const char *const prediction_names[] = {[UND_SCORE] = "score",
                                               [UND_NOISE] = "noise",
                                               [UND_CLEAN] = "clean",
                                               [UND_VELOCITY] = "velocity",
                                               [PREDICTS_V] = "v",
                                               [PREDICTS_LOGITS] = "logits",
                                               [PREDICTS_LEAVE_ONE_OUT] = "leave_one_out",
                                               nullptr};

enum { TIME_T, TIME_STEP_INDEX, TIME_SIGMA, TIME_LOG_SNR };
static const char *const time_convention_names[] = {"t", "index", "sigma", "log_snr", nullptr};

enum { MAX_BATCH_SIZE = 4096 };

typedef struct onnx {
    const char *path, *input_names[ONNX_MAX_INPUTS];
    int predicts, time_convention;
    double time_scale;
    size_t class_count, batch_size;
    onnx_session session;
    const und_process *process;
    size_t logit_count; /* at each site: K, or K + 1 with one for the mask; 0 for real states */
} onnx;

bool und_onnx_create_model(void *fields, const und_setup *setup, und_model *model);

#endif
