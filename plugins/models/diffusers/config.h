/* The JSON configuration files of a directory saved by diffusers. They are untrusted. */
#ifndef MODELS_DIFFUSERS_CONFIG_H
#define MODELS_DIFFUSERS_CONFIG_H

#include "models/diffusers/options.h"

#include <undiffuse/pretrained.h>

enum { DIFFUSERS_MAX_SCALES = 10, DIFFUSERS_MAX_LAYERS = 16 };

/* The supported options of UNet2DModel. The arrays have scale_count values. */
typedef struct unet_config {
    const char *directory; /* which contains config.json and the weights */
    und_image_shape image; /* `rows` and `columns` are 0 without sample_size */
    size_t scale_count, channels[DIFFUSERS_MAX_SCALES];
    bool down_attention[DIFFUSERS_MAX_SCALES], up_attention[DIFFUSERS_MAX_SCALES];
    bool has_mid_block, has_mid_attention, flips_sin_to_cos;
    size_t layers_per_block, embedding_size, frequency_shift, downsample_padding;
    size_t head_size; /* 0 for a single head */
    size_t group_count, mid_attention_group_count;
    double norm_epsilon;
} unet_config;

/* Maps a regular file until `arena` is freed, and registers it as an input. */
bool und_diffusers_map_file(const und_setup *setup, const char *path, und_arena *arena,
                            mapped_file *file);

bool und_diffusers_read_unet_config(const und_setup *setup, const char *directory,
                                    unet_config *config);
/* Sets schedule->step_count to 0 if the directory has no scheduler configuration. */
bool und_diffusers_read_schedule(const und_setup *setup, const char *directory,
                                 und_pretrained_schedule *schedule);

/* The same from a file's contents. `path` is for error messages. */
bool und_diffusers_parse_unet_config(const und_setup *setup, const char *path, mapped_file file,
                                     unet_config *config);
bool und_diffusers_parse_schedule(const und_setup *setup, const char *path, mapped_file file,
                                  und_pretrained_schedule *schedule);

#endif
