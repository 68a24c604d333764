/* The safetensors format: a little-endian 64-bit size, a JSON header of that size, and the data. */
#ifndef MODELS_DIFFUSERS_SAFETENSORS_H
#define MODELS_DIFFUSERS_SAFETENSORS_H

#include "models/diffusers/config.h"

/* Checks that the untrusted `file` has exactly the names and shapes of tensors[tensor_count], and
 * stores its values in `weights` unless that is nullptr. `path` is for error messages. */
bool und_safetensors_load(const und_setup *setup, const char *path, mapped_file file,
                          const und_tensor *tensors, size_t tensor_count, float *weights);

#endif
