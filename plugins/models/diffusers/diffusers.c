/* A UNet2DModel saved by diffusers. The data and process plugins of the same name are the defaults
 * of a stage that uses it. */
#include "models/diffusers/graph.h"
#include "models/diffusers/safetensors.h"

#include <math.h>
#include <undiffuse/plugin.h>
#include <unistd.h>

typedef struct diffusers {
    const char *path;
    unet_config config;
} diffusers;

/* 8-bit images are mapped to [-1, 1], and other data must not be scaled. */
static bool has_training_scale(const und_data *data)
{
    const double tolerance = 0.01, half = data->white / 2;
    for (size_t i = 0; data->scale && i < data->dim; i++) {
        const double shift = data->shift[i], scale = data->scale[i];
        if (!(shift == 0 && scale == 1) &&
            fmax(fabs(shift - half), fabs(scale - half)) > tolerance * half)
            return false;
    }
    return true;
}

static bool check_data(const unet_config *config, const und_setup *setup)
{
    const und_image_shape image = setup->data->image;
    const size_t divisor = (size_t)1 << (config->scale_count - 1);
    if (image.channels != config->image.channels || image.rows % divisor || image.columns % divisor)
        return und_refuse(setup, nullptr,
                          "the network requires images with in_channels = %zu and sides that are "
                          "multiples of %zu, but the data has dim = %zu and the image shape "
                          "%zux%zux%zu; use other data",
                          config->image.channels, divisor, setup->data->dim, image.channels,
                          image.rows, image.columns);
    return has_training_scale(setup->data) ||
           und_refuse(setup, nullptr,
                      "the data is standardized with shift %g and scale %g, which the network was "
                      "not trained with; set `standardize: false` in the data",
                      setup->data->shift[0], setup->data->scale[0]);
}

/* Without a scheduler, the network predicts the noise of the experiment's own chain. */
static bool read_schedule(const diffusers *self, const und_setup *setup,
                          und_pretrained_schedule *schedule)
{
    if (!und_diffusers_read_schedule(setup, self->path, schedule))
        return false;
    if (schedule->step_count)
        return true;
    if (!und_is_gaussian_chain(setup->process))
        return und_refuse(setup, "path",
                          "%s has no scheduler_config.json; add it, or set `process` to the "
                          "`gaussian` chain that the network was trained on",
                          self->path);
    *schedule = (und_pretrained_schedule){UND_PRETRAINED_NOISE, setup->process->steps,
                                          setup->process->beta + 1};
    return true;
}

static bool load_weights(const unet_config *config, const und_setup *setup, und_network *network)
{
    static const char *const variants[] = {"", ".fp16", ".bf16"};
    for (size_t i = 0; i < sizeof variants / sizeof *variants; i++) {
        const char *path = und_format(setup->arena, "%s/diffusion_pytorch_model%s.safetensors",
                                      config->directory, variants[i]);
        if (access(path, F_OK) != 0)
            continue;
        und_arena *arena = und_arena_new();
        mapped_file file = {};
        const bool is_loaded =
            und_diffusers_map_file(setup, path, arena, &file) &&
            und_safetensors_load(setup, path, file, network->tensors, network->tensor_count,
                                 setup->rehearsal ? nullptr : network->weights);
        und_arena_free(arena);
        return is_loaded;
    }
    return und_refuse(setup, "path",
                      "%s has no diffusion_pytorch_model.safetensors; pickled weights (.bin) are "
                      "never read, so save the model with safe_serialization=True",
                      config->directory);
}

static bool create_diffusers(void *fields, const und_setup *setup, und_model *model)
{
    diffusers *self = fields;
    und_pretrained_schedule schedule;
    if (!und_diffusers_read_unet_config(setup, self->path, &self->config) ||
        !check_data(&self->config, setup) || !read_schedule(self, setup, &schedule))
        return false;
    und_network *network = und_pretrained_network_new(schedule, setup, model);
    if (!network ||
        !und_network_finish(network, und_diffusers_build_unet(network, &self->config), setup))
        return false;
    model->untrained = false;
    return load_weights(&self->config, setup, network);
}

static const und_param diffusers_params[] = {
    {.key = "path",
     .type = UND_PATH,
     .offset = offsetof(diffusers, path),
     .required = true,
     .help = "the directory, with config.json and safetensors in it or in unet/"},
    {},
};

const und_plugin undiffuse_plugin = {
    .abi_version = UND_ABI_VERSION,
    .kind = UND_MODEL,
    .name = "diffusers",
    .summary = "a UNet2DModel saved by diffusers",
    .params = diffusers_params,
    .size = sizeof(diffusers),
    .create.model = create_diffusers,
};
