#include "models/onnx/session.h"

#include "config.h"

#include <dlfcn.h>
#include <math.h>
#include <onnxruntime_c_api.h>
#include <stdlib.h>
#include <string.h>
#include <undiffuse/params.h>

typedef struct onnx_runtime {
    const OrtApi *api;
    OrtEnv *environment;
    OrtSessionOptions *options;
    OrtSession *session;
    OrtMemoryInfo *memory;
} onnx_runtime;

static const struct {
    ONNXTensorElementDataType code;
    size_t size;
} element_types[ONNX_OTHER] = {
    [ONNX_FLOAT] = {ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT, sizeof(float)},
    [ONNX_DOUBLE] = {ONNX_TENSOR_ELEMENT_DATA_TYPE_DOUBLE, sizeof(double)},
    [ONNX_INT32] = {ONNX_TENSOR_ELEMENT_DATA_TYPE_INT32, sizeof(int32_t)},
    [ONNX_INT64] = {ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64, sizeof(int64_t)},
};

static bool check_status(const OrtApi *api, OrtStatus *status, und_error *error)
{
    if (!status)
        return true;
    und_fail(error, UND_BAD_INPUT, "ONNX Runtime error: %s", api->GetErrorMessage(status));
    api->ReleaseStatus(status);
    return false;
}

/* A private copy is in a directory beside libundiffuse, which a string literal of its locates. */
static const char *get_library_path([[maybe_unused]] und_arena *arena)
{
#ifdef ONNXRUNTIME_DIRECTORY
    Dl_info library = {.dli_fname = ""};
    dladdr(und_kind_name(UND_MODEL), &library);
    const char *slash = strrchr(library.dli_fname, '/');
    return und_format(arena, "%.*s" ONNXRUNTIME_DIRECTORY "/" ONNXRUNTIME_LIBRARY,
                      slash ? (int)(slash + 1 - library.dli_fname) : 0, library.dli_fname);
#else
    return ONNXRUNTIME_LIBRARY;
#endif
}

/* Loading takes longer than a small run, so it is deferred until a session is opened. */
static const OrtApi *load_library(und_arena *arena, und_error *error)
{
    /* Official builds send an event before DisableTelemetryEvents can be called. */
    setenv("ORT_DISABLE_TELEMETRY", "1", false);
    void *library = dlopen(get_library_path(arena), RTLD_NOW | RTLD_LOCAL);
    const OrtApiBase *(*get_base)(void) = library ? dlsym(library, "OrtGetApiBase") : nullptr;
    const OrtApi *api = get_base ? get_base()->GetApi(ORT_API_VERSION) : nullptr;
    if (!api)
        und_fail(error, UND_FAILED,
                 "cannot load ONNX Runtime (%s); install it again, or rebuild undiffuse",
                 get_base ? "it is older than the one that undiffuse was built with" : dlerror());
    return api;
}

static void release_runtime(void *resource)
{
    onnx_runtime *runtime = resource;
    runtime->api->ReleaseMemoryInfo(runtime->memory);
    runtime->api->ReleaseSession(runtime->session);
    runtime->api->ReleaseSessionOptions(runtime->options);
    runtime->api->ReleaseEnv(runtime->environment);
}

/* Tiles already fill every core, so each call stays on the thread that makes it. */
static bool start_session(onnx_runtime *runtime, const char *path, und_error *error)
{
    const OrtApi *api = runtime->api;
    return check_status(api,
                        api->CreateEnv(ORT_LOGGING_LEVEL_FATAL, "undiffuse", &runtime->environment),
                        error) &&
           check_status(api, api->DisableTelemetryEvents(runtime->environment), error) &&
           check_status(api, api->CreateSessionOptions(&runtime->options), error) &&
           check_status(api, api->SetIntraOpNumThreads(runtime->options, 1), error) &&
           check_status(api, api->SetInterOpNumThreads(runtime->options, 1), error) &&
           check_status(
               api,
               api->CreateCpuMemoryInfo(OrtDeviceAllocator, OrtMemTypeDefault, &runtime->memory),
               error) &&
           check_status(
               api,
               api->CreateSession(runtime->environment, path, runtime->options, &runtime->session),
               error);
}

static bool read_shape(const OrtApi *api, const OrtTypeInfo *info, onnx_tensor_info *tensor,
                       und_error *error)
{
    const OrtTensorTypeAndShapeInfo *shape_info = nullptr;
    ONNXTensorElementDataType code;
    if (!check_status(api, api->CastTypeInfoToTensorInfo(info, &shape_info), error))
        return false;
    if (!shape_info)
        return und_fail(error, UND_BAD_INPUT, "\"%s\" is not a tensor", tensor->name);
    if (!check_status(api, api->GetTensorElementType(shape_info, &code), error) ||
        !check_status(api, api->GetDimensionsCount(shape_info, &tensor->rank), error))
        return false;
    if (tensor->rank > ONNX_MAX_RANK)
        return und_fail(error, UND_BAD_INPUT, "\"%s\" has %zu axes, more than the limit of %d",
                        tensor->name, tensor->rank, ONNX_MAX_RANK);
    for (tensor->type = 0; tensor->type < ONNX_OTHER && element_types[tensor->type].code != code;)
        tensor->type++;
    return check_status(api, api->GetDimensions(shape_info, tensor->shape, tensor->rank), error);
}

static bool read_tensor_info(const onnx_runtime *runtime, bool is_input, size_t index,
                             onnx_tensor_info *tensor, const und_setup *setup)
{
    const OrtApi *api = runtime->api;
    OrtAllocator *allocator;
    char *name;
    if (!check_status(api, api->GetAllocatorWithDefaultOptions(&allocator), setup->error) ||
        !check_status(api,
                      (is_input ? api->SessionGetInputName : api->SessionGetOutputName)(
                          runtime->session, index, allocator, &name),
                      setup->error))
        return false;
    tensor->name = und_format(setup->arena, "%s", name);
    allocator->Free(allocator, name);

    OrtTypeInfo *info = nullptr;
    bool ok =
        check_status(api,
                     (is_input ? api->SessionGetInputTypeInfo
                               : api->SessionGetOutputTypeInfo)(runtime->session, index, &info),
                     setup->error) &&
        read_shape(api, info, tensor, setup->error);
    api->ReleaseTypeInfo(info);
    return ok;
}

static bool read_signature(onnx_session *session, const und_setup *setup)
{
    const onnx_runtime *runtime = session->runtime;
    if (!check_status(runtime->api,
                      runtime->api->SessionGetInputCount(runtime->session, &session->input_count),
                      setup->error))
        return false;
    if (session->input_count > ONNX_MAX_INPUTS)
        return und_fail(setup->error, UND_BAD_INPUT,
                        "the network has %zu inputs; export one that takes the state, the time and "
                        "optionally a label",
                        session->input_count);
    for (size_t i = 0; i < session->input_count; i++)
        if (!read_tensor_info(runtime, true, i, &session->inputs[i], setup))
            return false;
    return read_tensor_info(runtime, false, 0, &session->output, setup);
}

bool und_onnx_open_session(onnx_session *session, const char *path, const und_setup *setup)
{
    session->runtime = und_alloc(setup->arena, 1, sizeof *session->runtime);
    session->runtime->api = load_library(setup->arena, setup->error);
    if (!session->runtime->api)
        return false;
    und_defer(setup->arena, release_runtime, session->runtime);
    return (start_session(session->runtime, path, setup->error) &&
            read_signature(session, setup)) ||
           und_refuse(setup, "path", "cannot use %s: %s", path, setup->error->message);
}

static size_t count_elements(const onnx_tensor_info *tensor)
{
    size_t count = 1;
    for (size_t axis = 0; axis < tensor->rank; axis++)
        count *= (size_t)tensor->shape[axis];
    return count;
}

static void *convert_values(const onnx_tensor_info *tensor, const double *values,
                            und_arena *scratch)
{
    size_t count = count_elements(tensor);
    void *out = und_take(scratch, count, element_types[tensor->type].size);
    for (size_t i = 0; i < count; i++)
        if (tensor->type == ONNX_FLOAT)
            ((float *)out)[i] = (float)values[i];
        else if (tensor->type == ONNX_DOUBLE)
            ((double *)out)[i] = values[i];
        else if (tensor->type == ONNX_INT32)
            ((int32_t *)out)[i] = (int32_t)lround(values[i]);
        else
            ((int64_t *)out)[i] = llround(values[i]);
    return out;
}

static bool wrap_buffer(const onnx_runtime *runtime, const onnx_tensor_info *tensor, void *values,
                        OrtValue **ort_value, und_error *error)
{
    return check_status(
        runtime->api,
        runtime->api->CreateTensorWithDataAsOrtValue(
            runtime->memory, values, count_elements(tensor) * element_types[tensor->type].size,
            tensor->shape, tensor->rank, element_types[tensor->type].code, ort_value),
        error);
}

/* The output buffer and shape are preallocated, so a graph that produces another shape fails. */
bool und_onnx_run_session(const onnx_session *session, const double *const *inputs, double *output,
                          und_arena *scratch, und_error *error)
{
    const onnx_runtime *runtime = session->runtime;
    const onnx_tensor_info *output_info = &session->output;
    size_t count = count_elements(output_info);
    float *float_output =
        output_info->type == ONNX_FLOAT ? und_take(scratch, count, sizeof *float_output) : nullptr;
    const char *names[ONNX_MAX_INPUTS];
    OrtValue *ort_inputs[ONNX_MAX_INPUTS] = {}, *result = nullptr;

    bool ok = wrap_buffer(runtime, output_info, float_output ? (void *)float_output : output,
                          &result, error);
    for (size_t i = 0; ok && i < session->input_count; i++) {
        const onnx_tensor_info *tensor = &session->inputs[i];
        names[i] = tensor->name;
        ok = wrap_buffer(runtime, tensor, convert_values(tensor, inputs[i], scratch),
                         &ort_inputs[i], error);
    }
    ok = ok && check_status(runtime->api,
                            runtime->api->Run(runtime->session, nullptr, names,
                                              (const OrtValue *const *)ort_inputs,
                                              session->input_count, &output_info->name, 1, &result),
                            error);
    for (size_t i = 0; ok && float_output && i < count; i++)
        output[i] = float_output[i];

    for (size_t i = 0; i < session->input_count; i++)
        runtime->api->ReleaseValue(ort_inputs[i]);
    runtime->api->ReleaseValue(result);
    return ok;
}
