/* Parses the input as each of the three files of a diffusers directory. */
#include "models/diffusers/safetensors.h"

#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

static void check_status(bool succeeded, und_error *error)
{
    if (!succeeded && (error->status != UND_BAD_INPUT || !*error->message))
        abort();
    *error = (und_error){};
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    static const und_tensor tensors[] = {
        {.name = "a.to_q.weight", .shape = {2, 3}, .strides = {1, 2}, .rank = 2, .count = 6},
        {.name = "a.to_q.bias", .shape = {2}, .offset = 6, .strides = {1}, .rank = 1, .count = 2},
    };
    float weights[8];
    und_error error = {};
    und_setup setup = {.arena = und_arena_new(), .error = &error};
    setup.node = und_node_text(setup.arena, "diffusers");
    const mapped_file file = {bytes, size};
    unet_config config;
    und_pretrained_schedule schedule;
    check_status(und_safetensors_load(&setup, "weights", file, tensors, 2, weights), &error);
    check_status(und_diffusers_parse_unet_config(&setup, "unet", file, &config), &error);
    check_status(und_diffusers_parse_schedule(&setup, "scheduler", file, &schedule), &error);
    und_arena_free(setup.arena);
    return 0;
}
