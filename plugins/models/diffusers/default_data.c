/* The shape and scale of the images that a diffusers model generates. It has no examples. */
#include "models/diffusers/config.h"

#include <undiffuse/placeholder_data.h>
#include <undiffuse/plugin.h>

typedef struct image_description {
    const char *path;
} image_description;

static bool create_description(void *fields, const und_setup *setup, und_data *data)
{
    const image_description *self = fields;
    unet_config config;
    if (!und_diffusers_read_unet_config(setup, self->path, &config))
        return false;
    data->image = config.image;
    data->dim = config.image.channels * config.image.rows * config.image.columns;
    if (!data->dim || data->dim > UND_MAX_DIM)
        return und_refuse(setup, "path",
                          "%s/config.json: sample_size gives dim = %zu, which must be from 1 to "
                          "%d; set `data`",
                          config.directory, data->dim, UND_MAX_DIM);
    data->white = UINT8_MAX;
    data->quantum = 1;
    double *half_range = und_take(setup->arena, data->dim, sizeof *half_range);
    und_fill(data->dim, data->white / 2, half_range);
    data->shift = data->scale = half_range;
    und_data_init_placeholder(data, setup->arena);
    return true;
}

static const und_param description_params[] = {
    {.key = "path",
     .type = UND_PATH,
     .offset = offsetof(image_description, path),
     .required = true,
     .help = "the directory of the `diffusers` model"},
    {},
};

const und_plugin undiffuse_plugin = {
    .abi_version = UND_ABI_VERSION,
    .kind = UND_DATA,
    .name = "diffusers",
    .summary = "the image shape of a diffusers model, without examples",
    .params = description_params,
    .size = sizeof(image_description),
    .create.data = create_description,
};
