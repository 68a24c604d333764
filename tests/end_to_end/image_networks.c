#include "harness/files.h"
#include "harness/hdf5_reader.h"
#include "harness/result_assertions.h"
#include "harness/subprocess.h"

#include <math.h>

#define FASHION_MNIST_PATH "/usr/share/datasets/fashion-mnist/t10k-images-idx3-ubyte.gz"
#define DEAD_LEAVES "data: {type: dead_leaves, side: 8, size: 64}\n"
#define TINY_UNET "{type: unet, channels: [4, 8]}"
#define TINY_MULTISCALE                                                                            \
    "type: multiscale, layers: 2, channels: 4, dense_units: 16, head_channels: 8"

/* Returns the correlation of each pixel with the one below it, over all images. */
static double compute_vertical_correlation(const char *path)
{
    const dataset images = read_dataset(path);
    const size_t rows = images.shape[2], columns = images.shape[3];
    double count = 0, sum = 0, sum_of_squares = 0, sum_of_products = 0;
    for (size_t i = 0; i < images.count; i++)
        if (i / columns % rows + 1 < rows) {
            count++;
            sum += images.values[i];
            sum_of_squares += images.values[i] * images.values[i];
            sum_of_products += images.values[i] * images.values[i + columns];
        }
    return (sum_of_products - sum * sum / count) / (sum_of_squares - sum * sum / count);
}

/* An untrained network samples independent pixels and has loss 1, much of which comes from noise
 * levels too low for any network to distinguish from texture. In Fashion-MNIST, adjacent pixels
 * have a correlation of about 0.9. */
static void test_unet_trains_on_fashion_mnist()
{
    run_experiment(
        "data: {type: file, path: " FASHION_MNIST_PATH ", test_fraction: 0.01}\n"
        "model: {type: unet, channels: [8, 8]}\nstages:\n"
        "  fit: {do: train, iterations: 100, batch: 16, optimizer: {learning_rate: 0.02}}\n"
        "  sample: {do: simulate, particles: 16, steps: 15, prior: standard}\n",
        "--threads 1");
    CHECK_NEAR(read_last_value("fit/test_loss"), 0, 0.75);
    CHECK_NEAR(compute_vertical_correlation("sample/samples"), 0.9, 0.15);
}

/* The log-likelihood of a diagonal Gaussian is at most minus its entropy at the data variance,
 * which is 1/3 for gray levels uniform on [-1, 1]. */
static void test_multiscale_bound_exceeds_independent_pixel_model()
{
    run_experiment(DEAD_LEAVES "process: {type: gaussian, steps: 50}\nmodel: {" TINY_MULTISCALE
                               "}\nstages:\n"
                               "  fit: {do: train, objective: bound, iterations: 200, batch: 16,\n"
                               "        optimizer: {learning_rate: 0.01}}\n"
                               "  score: {do: bound, examples: 256}\n",
                   "--threads 1");
    const double independent_pixel_bound = -8 * 8 * log(2 * M_PI * M_E / 3) / 2;
    CHECK(read_last_value("score/bound") >
          independent_pixel_bound + 5 * read_last_value("score/bound_se"));
}

static const char *format_resized_experiment(const char *model)
{
    return FORMAT(DEAD_LEAVES "model: %s\nstages:\n  fit: {do: train, iterations: 3, batch: 16}\n"
                              "  sample: {do: simulate, particles: 3, steps: 3,\n"
                              "           data: {type: dead_leaves, side: 13, size: 8}}\n",
                  model);
}

static void test_fully_convolutional_networks_run_at_other_image_size()
{
    const char *const models[] = {TINY_UNET, "{" TINY_MULTISCALE ", dense_layers: 0}"};
    for (size_t i = 0; i < 2; i++) {
        run_experiment(format_resized_experiment(models[i]), "--threads 1");
        CHECK(read_dataset("sample/samples").count == 3 * 13 * 13);
        CHECK(isfinite(read_last_value("sample/samples")));
    }
}

static void test_process_defaults_persist_at_other_image_size()
{
    run_experiment(
        FORMAT("process: {type: gaussian, steps: 30}\n%s", format_resized_experiment(TINY_UNET)),
        "--threads 1");
    CHECK(read_dataset("sample/samples").count == 3 * 13 * 13);
}

static void test_unsupported_configurations_are_rejected()
{
    check_rejected(format_resized_experiment("{" TINY_MULTISCALE "}"),
                   "shape that it was trained on");
    check_rejected("data: moons\nmodel: unet\nstages: {fit: {do: train}}",
                   "requires images, but the data is a vector of dim = 2");
    check_rejected(DEAD_LEAVES "model: {type: multiscale, layers: 0, dense_layers: 0}\n"
                               "stages: {fit: {do: train}}",
                   "at least one path");
    check_rejected("data: moons\nstages: {run: {do: simulate, metrics: parzen}}", "8-bit");
}

static void test_weights_are_independent_of_thread_count()
{
    const char *settings = "--set stages.fit.batch=50 --set stages.fit.optimizer=muon";
    run_experiment(format_resized_experiment(TINY_UNET), FORMAT("--threads 1 %s", settings));
    CHECK(run_program(FORMAT("run test.yaml -o other.h5 --threads 3 %s", settings)).status == 0);
    check_same_results("test.h5", "other.h5");
}

enum {
    SIDE = 4,
    PIXEL_COUNT = SIDE * SIDE,
    TRAINING_COUNT = 60,
    HELD_OUT_COUNT = 20,
    SAMPLE_COUNT = 30,
    HEADER_SIZE = 16
};

static const unsigned char *write_images(const char *name, size_t count, unsigned seed)
{
    unsigned char *bytes = und_alloc(get_test_arena(), HEADER_SIZE + count * PIXEL_COUNT, 1);
    bytes[2] = 8; /* IDX: unsigned bytes, on three axes */
    bytes[3] = 3;
    bytes[7] = (unsigned char)count;
    bytes[11] = bytes[15] = SIDE;
    for (size_t i = 0; i < count * PIXEL_COUNT; i++)
        bytes[HEADER_SIZE + i] = (unsigned char)((seed = seed * 1664525 + 1013904223) >> 24);
    write_bytes(name, bytes, HEADER_SIZE + count * PIXEL_COUNT);
    return bytes + HEADER_SIZE;
}

static double compute_reference_parzen(const double *samples, const unsigned char *images,
                                       size_t count, double bandwidth)
{
    double bits = 0;
    for (size_t image = 0; image < count; image++) {
        double density = 0;
        for (size_t k = 0; k < SAMPLE_COUNT; k++) {
            double kernel = 1.0 / SAMPLE_COUNT;
            for (size_t i = 0; i < PIXEL_COUNT; i++) {
                double z = (images[image * PIXEL_COUNT + i] - samples[k * PIXEL_COUNT + i]) / 255 /
                           bandwidth;
                kernel *= exp(-z * z / 2) / sqrt(2 * M_PI) / bandwidth;
            }
            density += kernel;
        }
        bits += log2(density) / count;
    }
    return bits;
}

static void test_parzen_matches_reference_protocol()
{
    const unsigned char *validation =
        write_images("train.idx", TRAINING_COUNT, 1) + 50 * PIXEL_COUNT;
    const unsigned char *held_out = write_images("test.idx", HELD_OUT_COUNT, 2);
    run_experiment("data: {type: file, path: train.idx, test_path: test.idx, standardize: true}\n"
                   "model: wiener\n"
                   "stages: {run: {do: simulate, particles: 30, steps: 10, metrics: parzen}}\n",
                   "");
    const double *samples = read_dataset("run/samples").values;
    double best_bandwidth = 0.1;
    for (int k = 1; k < 10; k++)
        if (compute_reference_parzen(samples, validation, 10, pow(10, k / 9.0 - 1)) >
            compute_reference_parzen(samples, validation, 10, best_bandwidth))
            best_bandwidth = pow(10, k / 9.0 - 1);
    CHECK(best_bandwidth > 0.1 && best_bandwidth < 1);
    CHECK_NEAR(read_last_value("run/parzen"),
               compute_reference_parzen(samples, held_out, HELD_OUT_COUNT, best_bandwidth),
               1e-4); /* distances are floats */
    /* Both samples have the same mean and standard deviation. */
    CHECK_NEAR(read_last_value("run/parzen_floor"), read_last_value("run/parzen"), 2);
}

SUITE(image_networks, TEST(test_unet_trains_on_fashion_mnist),
      TEST(test_multiscale_bound_exceeds_independent_pixel_model),
      TEST(test_fully_convolutional_networks_run_at_other_image_size),
      TEST(test_process_defaults_persist_at_other_image_size),
      TEST(test_unsupported_configurations_are_rejected),
      TEST(test_weights_are_independent_of_thread_count),
      TEST(test_parzen_matches_reference_protocol))
