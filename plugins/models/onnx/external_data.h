/* The files that hold a graph's weights outside its .onnx file. */
#ifndef UND_MODELS_ONNX_EXTERNAL_DATA_H
#define UND_MODELS_ONNX_EXTERNAL_DATA_H

#include <undiffuse/setup.h>

/* Calls und_note_input for the graph at `path` and for each file that it refers to. */
bool und_onnx_note_inputs(const char *path, const und_setup *setup);

#endif
