/* An absent option has the default of diffusers. */
#include "models/diffusers/config.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MAX_CHANNELS = 8192, MAX_SIDE = 1 << 16, MAX_STEPS = 1000000 };
enum { DEFAULT_SCALE_COUNT = 4, DEFAULT_CHANNEL_STEP = 224, DEFAULT_GROUP_COUNT = 32 };
enum { DEFAULT_HEAD_SIZE = 8, DEFAULT_STEPS = 1000, EMBEDDING_RATIO = 4 };
enum { LINEAR, SCALED_LINEAR, COSINE };

static void unmap_file(void *resource)
{
    const mapped_file *file = resource;
    munmap((void *)file->bytes, file->size);
}

bool und_diffusers_map_file(const und_setup *setup, const char *path, und_arena *arena,
                            mapped_file *file)
{
    const int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0)
        return und_refuse(setup, "path",
                          "cannot open %s: %s; set `path` to a directory saved by diffusers", path,
                          strerror(errno));
    struct stat status;
    void *bytes = fstat(descriptor, &status) == 0 && S_ISREG(status.st_mode)
                      ? mmap(nullptr, status.st_size, PROT_READ, MAP_PRIVATE, descriptor, 0)
                      : MAP_FAILED;
    close(descriptor);
    if (bytes == MAP_FAILED)
        return und_refuse(setup, "path",
                          "%s is empty or is not a regular file; download or save it again", path);
    *file = (mapped_file){bytes, status.st_size};
    und_defer(arena, unmap_file, und_copy(arena, file, 1, sizeof *file));
    return und_note_input(setup, path);
}

/* A null value gives `null_value`. */
static size_t take_optional_count(option_reader *reader, const char *key, size_t fallback,
                                  size_t null_value)
{
    const json_t *value = und_option_take(reader, key);
    return json_is_null(value) ? null_value
                               : und_option_to_count(reader, key, value, fallback, 1, MAX_CHANNELS);
}

static void take_image_shape(option_reader *reader, und_image_shape *image)
{
    image->channels = take_count(reader, "in_channels", 3, 1, MAX_CHANNELS);
    const json_t *outputs = und_option_take(reader, "out_channels");
    if (und_option_to_count(reader, "out_channels", outputs, 3, 1, MAX_CHANNELS) != image->channels)
        und_option_reject(reader, "out_channels", outputs, "equal to in_channels");
    const json_t *size = und_option_take(reader, "sample_size");
    size_t *sides[] = {&image->rows, &image->columns};
    for (size_t i = 0; i < 2 && !json_is_null(size); i++)
        *sides[i] = und_option_to_count(reader, "sample_size",
                                        json_array_size(size) == 2 ? json_array_get(size, i) : size,
                                        0, 1, MAX_SIDE);
}

/* By default, every block but the one at default_plain_index has attention. */
static void take_block_types(option_reader *reader, const char *key, const char *choices,
                             size_t scale_count, size_t default_plain_index, bool *has_attention)
{
    const json_t *list = und_option_take(reader, key);
    if ((list ? json_array_size(list) : DEFAULT_SCALE_COUNT) != scale_count)
        und_option_reject(reader, key, list, "a list as long as block_out_channels");
    for (size_t i = 0; i < scale_count; i++)
        has_attention[i] = list
                               ? und_option_to_choice(reader, key, json_array_get(list, i), choices)
                               : i != default_plain_index;
}

static void take_blocks(option_reader *reader, unet_config *config)
{
    const char *key = "block_out_channels";
    const json_t *list = und_option_take(reader, key);
    config->scale_count = list ? json_array_size(list) : DEFAULT_SCALE_COUNT;
    if (!config->scale_count || config->scale_count > DIFFUSERS_MAX_SCALES) {
        und_option_reject(
            reader, key, list,
            und_format(reader->setup->arena, "a list of 1 to %d widths", DIFFUSERS_MAX_SCALES));
        config->scale_count = 1;
    }
    for (size_t i = 0; i < config->scale_count; i++)
        config->channels[i] = und_option_to_count(reader, key, json_array_get(list, i),
                                                  DEFAULT_CHANNEL_STEP * (i + 1), 4, MAX_CHANNELS);
    take_block_types(reader, "down_block_types", "[\"DownBlock2D\", \"AttnDownBlock2D\"]",
                     config->scale_count, 0, config->down_attention);
    take_block_types(reader, "up_block_types", "[\"UpBlock2D\", \"AttnUpBlock2D\"]",
                     config->scale_count, DEFAULT_SCALE_COUNT - 1, config->up_attention);
    config->has_mid_block = !take_choice(reader, "mid_block_type", "[\"UNetMidBlock2D\", null]");
    config->has_mid_attention = !take_choice(reader, "add_attention", "[true, false]");
    config->layers_per_block = take_count(reader, "layers_per_block", 2, 1, DIFFUSERS_MAX_LAYERS);
    config->downsample_padding = take_count(reader, "downsample_padding", 1, 0, 1);
}

static void check_divisor(option_reader *reader, const char *key, size_t divisor,
                          size_t channel_count)
{
    if (!divisor || channel_count % divisor == 0)
        return;
    json_t *value = json_integer((json_int_t)divisor);
    und_option_reject(
        reader, key, value,
        und_format(reader->setup->arena, "a divisor of the channel count %zu", channel_count));
    json_decref(value);
}

static void check_divisors(option_reader *reader, const unet_config *config)
{
    for (size_t i = 0, last = config->scale_count - 1; i <= last; i++) {
        const bool has_mid = i == last && config->has_mid_block && config->has_mid_attention;
        check_divisor(reader, "norm_num_groups", config->group_count, config->channels[i]);
        if (has_mid || config->down_attention[i] || config->up_attention[last - i])
            check_divisor(reader, "attention_head_dim", config->head_size, config->channels[i]);
        if (has_mid)
            check_divisor(reader, "attn_norm_num_groups", config->mid_attention_group_count,
                          config->channels[i]);
    }
}

bool und_diffusers_parse_unet_config(const und_setup *setup, const char *path, mapped_file file,
                                     unet_config *config)
{
    static const char *const fixed_options[][2] = {
        {"_class_name", "[\"UNet2DModel\"]"},   {"act_fn", "[\"silu\", \"swish\"]"},
        {"center_input_sample", "[false]"},     {"time_embedding_type", "[\"positional\"]"},
        {"mid_block_scale_factor", "[1, 1.0]"}, {"downsample_type", "[\"conv\"]"},
        {"upsample_type", "[\"conv\"]"},        {"resnet_time_scale_shift", "[\"default\"]"},
        {"class_embed_type", "[null]"},         {"num_class_embeds", "[null]"},
    };
    const double default_norm_epsilon = 1e-5;
    option_reader reader = {setup, path,
                            .unread = und_json_parse_object(setup, path, file, setup->arena)};
    if (!reader.unread)
        return false;
    for (size_t i = 0; i < sizeof fixed_options / sizeof *fixed_options; i++)
        take_choice(&reader, fixed_options[i][0], fixed_options[i][1]);
    *config = (unet_config){};
    take_image_shape(&reader, &config->image);
    take_blocks(&reader, config);
    const size_t embedding_size = EMBEDDING_RATIO * config->channels[0];
    config->embedding_size =
        take_optional_count(&reader, "time_embedding_dim", embedding_size, embedding_size);
    config->flips_sin_to_cos = !take_choice(&reader, "flip_sin_to_cos", "[true, false]");
    config->frequency_shift = take_count(&reader, "freq_shift", 0, 0, 1);
    config->head_size = take_optional_count(&reader, "attention_head_dim", DEFAULT_HEAD_SIZE, 0);
    config->group_count =
        take_count(&reader, "norm_num_groups", DEFAULT_GROUP_COUNT, 1, MAX_CHANNELS);
    config->mid_attention_group_count = take_optional_count(
        &reader, "attn_norm_num_groups", config->group_count, config->group_count);
    config->norm_epsilon = take_fraction(&reader, "norm_eps", default_norm_epsilon);
    check_divisors(&reader, config);
    /* Neither affects evaluation with positional time embeddings. */
    und_option_take(&reader, "dropout");
    und_option_take(&reader, "num_train_timesteps");
    const char *key;
    const json_t *value;
    json_object_foreach(reader.unread, key, value)
    {
        if (key[0] != '_')
            und_option_reject(&reader, key, value, "absent, since the option is unknown");
    }
    return !reader.has_failed;
}

/* Nichol and Dhariwal 2021. */
static double compute_cosine_beta(double index, double step_count)
{
    const double offset = 0.008, max_beta = 0.999, scale = M_PI_2 / (1 + offset);
    const double ratio = cos(((index + 1) / step_count + offset) * scale) /
                         cos((index / step_count + offset) * scale);
    return fmin(1 - ratio * ratio, max_beta);
}

static const double *take_betas(option_reader *reader, size_t step_count)
{
    const double default_first = 1e-4, default_last = 0.02;
    const json_t *listed = und_option_take(reader, "trained_betas");
    const bool is_listed = listed && !json_is_null(listed);
    if (is_listed && json_array_size(listed) != step_count)
        und_option_reject(reader, "trained_betas", listed, "a list of num_train_timesteps numbers");
    const size_t kind = take_choice(reader, "beta_schedule",
                                    "[\"linear\", \"scaled_linear\", \"squaredcos_cap_v2\"]");
    const double power = kind == SCALED_LINEAR ? 2 : 1;
    const double first = pow(take_fraction(reader, "beta_start", default_first), 1 / power);
    const double last = pow(take_fraction(reader, "beta_end", default_last), 1 / power);
    double *beta = und_alloc(reader->setup->arena, step_count, sizeof *beta);
    for (size_t i = 0; i < step_count; i++) {
        const double fraction = (double)i / (double)(step_count - 1);
        beta[i] = kind == COSINE ? compute_cosine_beta((double)i, (double)step_count)
                                 : pow((1 - fraction) * first + fraction * last, power);
        if (is_listed)
            beta[i] = und_option_to_fraction(reader, "trained_betas", json_array_get(listed, i),
                                             default_first);
    }
    return beta;
}

/* The options that are not read configure the scheduler's sampler, which a stage replaces. */
bool und_diffusers_parse_schedule(const und_setup *setup, const char *path, mapped_file file,
                                  und_pretrained_schedule *schedule)
{
    option_reader reader = {setup, path,
                            .unread = und_json_parse_object(setup, path, file, setup->arena)};
    if (!reader.unread)
        return false;
    take_choice(&reader, "_class_name",
                "[\"DDPMScheduler\", \"DDIMScheduler\", \"PNDMScheduler\", \"RePaintScheduler\"]");
    take_choice(&reader, "rescale_betas_zero_snr", "[false]");
    /* The name of prediction_type in early versions. */
    const size_t predicts_sample = take_choice(&reader, "predict_epsilon", "[true, false]");
    const size_t output =
        take_choice(&reader, "prediction_type", "[\"epsilon\", \"sample\", \"v_prediction\"]");
    schedule->output = predicts_sample ? UND_PRETRAINED_CLEAN : (und_pretrained_output)output;
    schedule->step_count = take_count(&reader, "num_train_timesteps", DEFAULT_STEPS, 2, MAX_STEPS);
    schedule->beta = take_betas(&reader, schedule->step_count);
    return !reader.has_failed;
}

/* Returns the directory of a pipeline's component: its subdirectory, if that exists. */
static const char *find_component(const und_setup *setup, const char *directory, const char *name)
{
    const char *subdirectory = und_format(setup->arena, "%s/%s", directory, name);
    return access(subdirectory, F_OK) == 0 ? subdirectory : directory;
}

bool und_diffusers_read_unet_config(const und_setup *setup, const char *directory,
                                    unet_config *config)
{
    directory = find_component(setup, directory, "unet");
    const char *path = und_format(setup->arena, "%s/config.json", directory);
    mapped_file file = {};
    if (!und_diffusers_map_file(setup, path, setup->arena, &file) ||
        !und_diffusers_parse_unet_config(setup, path, file, config))
        return false;
    config->directory = directory;
    return true;
}

bool und_diffusers_read_schedule(const und_setup *setup, const char *directory,
                                 und_pretrained_schedule *schedule)
{
    const char *path = und_format(setup->arena, "%s/scheduler_config.json",
                                  find_component(setup, directory, "scheduler"));
    *schedule = (und_pretrained_schedule){};
    mapped_file file = {};
    return (access(path, F_OK) != 0 && errno == ENOENT) ||
           (und_diffusers_map_file(setup, path, setup->arena, &file) &&
            und_diffusers_parse_schedule(setup, path, file, schedule));
}
