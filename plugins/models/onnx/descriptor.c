/* The onnx model's keys. This is the plugin's only source file in a build without ONNX Runtime, so
 * that the reference and the schema are the same in every build. */
#include "config.h"
#include "models/onnx/onnx.h"

#ifndef ONNXRUNTIME_LIBRARY
bool und_onnx_create_model(void *, const und_setup *setup, und_model *)
{
    return und_refuse(setup, nullptr,
                      "this build of undiffuse has no ONNX Runtime; build it with "
                      "`./bootstrap build --onnx`, or configure --with-onnxruntime=DIR");
}
#endif

static const und_param onnx_params[] = {
    {.key = "path",
     .type = UND_PATH,
     .offset = offsetof(onnx, path),
     .required = true,
     .help = "the .onnx file"},
    {.key = "predicts",
     .type = UND_CHOICE,
     .offset = offsetof(onnx, predicts),
     .choices = prediction_names,
     .required = true,
     .help = "what the output is: score, noise, clean, velocity (dx/dt, towards the noise), v "
             "(alpha noise - sigma clean), logits (of the clean symbols) or leave_one_out (those "
             "logits given the other sites only)"},
    {.key = "time",
     .type = UND_CHOICE,
     .offset = offsetof(onnx, time_convention),
     .choices = time_convention_names,
     .help = "what the time input is: t, index (a chain's t - 1, as in diffusers), sigma or "
             "log_snr; t by default, but required for a chain"},
    {.key = "time_scale",
     .type = UND_REAL,
     .offset = offsetof(onnx, time_scale),
     .fallback = "1",
     .help = "multiplies the time input"},
    {.key = "classes",
     .type = UND_COUNT,
     .offset = offsetof(onnx, class_count),
     .bounds = UND_POSITIVE,
     .max = INT32_MAX,
     .help = "the number of classes, for a network with a label input; a label equal to this "
             "number means unconditional"},
    {.key = "state_input",
     .type = UND_TEXT,
     .offset = offsetof(onnx, input_names[ONNX_STATE]),
     .help = "the name of the input for x; by default the first"},
    {.key = "time_input",
     .type = UND_TEXT,
     .offset = offsetof(onnx, input_names[ONNX_TIME]),
     .help = "the name of the input for the time; by default the next"},
    {.key = "label_input",
     .type = UND_TEXT,
     .offset = offsetof(onnx, input_names[ONNX_LABEL]),
     .help = "the name of the input for the label; by default the last"},
    {.key = "batch",
     .type = UND_COUNT,
     .offset = offsetof(onnx, batch_size),
     .bounds = UND_POSITIVE,
     .max = MAX_BATCH_SIZE,
     .help = "examples per call; by default the graph's batch size if fixed, else 256, or 16 above "
             "64 output values, or 1 above 2^18 logits"},
    {},
};

const und_plugin undiffuse_plugin = {
    .abi_version = UND_ABI_VERSION,
    .kind = UND_MODEL,
    .name = "onnx",
    .summary = "a network trained elsewhere, run by ONNX Runtime",
    .params = onnx_params,
    .size = sizeof(onnx),
    .create.model = und_onnx_create_model,
};
