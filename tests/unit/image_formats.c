/* PNG files, directories and CIFAR-10 batches; cropping, dequantization and binarization. */
#include "harness/data.h"
#include "harness/files.h"

#include <math.h>
#include <png.h>
#include <stdio.h>
#include <sys/stat.h>

enum { SAMPLE_COUNT = 4096 };

typedef struct png_spec {
    int type, depth;
    unsigned rows, columns;
    const char *samples;      /* one byte each up to depth 8, else two */
    const png_color *palette; /* [2] */
    bool interlaced;
} png_spec;

static void write_png(const char *name, png_spec image)
{
    FILE *stream = create_file(name);
    png_structp png = png_create_write_struct(PNG_LIBPNG_VER_STRING, nullptr, nullptr, nullptr);
    png_infop info = png_create_info_struct(png);
    png_init_io(png, stream);
    png_set_IHDR(png, info, image.columns, image.rows, image.depth, image.type, image.interlaced, 0,
                 0);
    if (image.palette)
        png_set_PLTE(png, info, image.palette, 2);
    png_set_gAMA(png, info, 1); /* which must not change the values */
    png_write_info(png, info);
    png_set_packing(png);
    size_t row_size = image.columns * png_get_channels(png, info) * (image.depth > 8 ? 2 : 1);
    for (int passes = png_set_interlace_handling(png); passes > 0; passes--)
        for (size_t row = 0; row < image.rows; row++)
            png_write_row(png, (png_const_bytep)image.samples + row * row_size);
    png_write_end(png, nullptr);
    png_destroy_write_struct(&png, &info);
    fclose(stream);
}

/* Writes an image in which each pixel's value is its index. */
static void write_ramp(const char *name, unsigned rows, unsigned columns)
{
    uint8_t *samples = und_take(get_test_arena(), rows, columns);
    for (unsigned i = 0; i < rows * columns; i++)
        samples[i] = (uint8_t)i;
    write_png(name, (png_spec){PNG_COLOR_TYPE_GRAY, 8, rows, columns, .samples = (char *)samples});
}

static void test_png_reads_every_color_type_and_bit_depth()
{
    static const png_color gray_palette[] = {{7, 7, 7}, {99, 99, 99}};
    static const png_color color_palette[] = {{1, 2, 3}, {4, 5, 6}};
    static const struct {
        png_spec image;
        size_t channels;
        double planes[8];
    } cases[] = {
        {{PNG_COLOR_TYPE_GRAY, 1, 1, 2, .samples = "\0\1"}, 1, {0, 1}},
        {{PNG_COLOR_TYPE_GRAY, 2, 1, 2, .samples = "\1\2"}, 1, {85, 170}},
        {{PNG_COLOR_TYPE_GRAY, 4, 1, 2, .samples = "\1\2"}, 1, {17, 34}},
        {{PNG_COLOR_TYPE_GRAY, 8, 1, 2, "\5\6", .interlaced = true}, 1, {5, 6}},
        {{PNG_COLOR_TYPE_GRAY, 16, 1, 2, .samples = "\1\2\3\4"}, 1, {258, 772}},
        {{PNG_COLOR_TYPE_GRAY, 16, 1, 2, .samples = "\0\2\0\4"}, 1, {2, 4}},
        {{PNG_COLOR_TYPE_GRAY_ALPHA, 8, 1, 2, .samples = "\5\xFF\6\xFF"}, 1, {5, 6}},
        {{PNG_COLOR_TYPE_GRAY_ALPHA, 16, 1, 2, .samples = "\1\2\xFF\xFF\3\4\xFF\xFF"},
         1,
         {258, 772}},
        {{PNG_COLOR_TYPE_PALETTE, 1, 1, 2, "\1\0", .palette = gray_palette}, 1, {99, 7}},
        {{PNG_COLOR_TYPE_PALETTE, 8, 1, 2, "\0\1", .palette = color_palette},
         3,
         {1, 4, 2, 5, 3, 6}},
        {{PNG_COLOR_TYPE_RGB, 8, 1, 2, .samples = "\1\2\3\4\5\6"}, 3, {1, 4, 2, 5, 3, 6}},
        {{PNG_COLOR_TYPE_RGB, 16, 1, 2, .samples = "\1\0\0\2\0\3\0\4\0\5\0\6"},
         3,
         {256, 4, 2, 5, 3, 6}},
        {{PNG_COLOR_TYPE_RGBA, 8, 1, 2, .samples = "\1\2\3\xFF\4\5\6\xFF"}, 3, {1, 4, 2, 5, 3, 6}},
        {{PNG_COLOR_TYPE_RGBA, 8, 1, 2, .samples = "\1\2\3\xFF\4\5\6\7"},
         4,
         {1, 4, 2, 5, 3, 6, 255, 7}},
    };
    for (size_t c = 0; c < sizeof cases / sizeof *cases; c++) {
        set_test_context("case %zu", c);
        write_png("one.PNG", cases[c].image);
        const und_data *data = create_data("{type: file, path: one.PNG}");
        if (!CHECK(data->image.channels == cases[c].channels))
            continue;
        const int depth = cases[c].image.palette ? 8 : cases[c].image.depth;
        CHECK(depth == 1 ? data->binary
                         : data->quantum == (depth < 8 ? 255 / ((1 << depth) - 1) : 1));
        CHECK(data->white == (depth == 1 || depth == 16 ? 0 : 255));
        for (size_t i = 0; i < data->dim; i++)
            CHECK_NEAR(read_original_row(data, 0, nullptr)[i], cases[c].planes[i], 1e-12);
    }
    write_bytes("cut.png", read_text("one.PNG"), 60);
    check_data_rejected("{type: file, path: cut.png}", "cannot be read (truncated)");
}

static void test_subdirectories_define_class_labels()
{
    const char *const directories[] = {"set", "set/cat", "set/dog"};
    for (size_t k = 0; k < 3; k++)
        mkdir(get_test_path(directories[k]), S_IRWXU);
    write_png("set/dog/1.png", (png_spec){PNG_COLOR_TYPE_RGB, 8, 1, 1, .samples = "\1\2\3"});
    write_png("set/cat/10.PNG", (png_spec){PNG_COLOR_TYPE_GRAY, 8, 1, 1, .samples = "\12"});
    write_png("set/cat/9.png", (png_spec){PNG_COLOR_TYPE_GRAY, 8, 1, 1, .samples = "\11"});
    write_text("set/README.txt", "not an image");
    write_text("set/cat/._9.png", "nor is this");
    const und_data *data = create_data("{type: file, path: set}");
    CHECK(data->count == 3 && data->classes == 2 && data->dim == 3);
    const double blue[] = {9, 10, 3};
    for (size_t row = 0; row < 3; row++) {
        int32_t label;
        CHECK_NEAR(read_original_row(data, row, &label)[2], blue[row], 1e-12);
        CHECK(label == (row == 2));
    }

    write_ramp("set/dog/2.png", 2, 2);
    check_data_rejected("{type: file, path: set}", "add `crop`");
    CHECK(create_data("{type: file, path: set, crop: 1}")->count == 4);
    check_data_rejected("{type: file, path: set, crop: 2}", "smaller than crop = [2, 2]");
    write_text("set/dog/3.JPG", "");
    check_data_rejected("{type: file, path: set, crop: 1}", "3.JPG is not a PNG");
}

static void test_cifar_batches_are_concatenated()
{
    enum { RECORD_SIZE = 3073, PLANE_SIZE = 1024 };
    uint8_t *records = und_alloc(get_test_arena(), 2, RECORD_SIZE);
    records[RECORD_SIZE] = 9;
    records[RECORD_SIZE + 1 + 2 * PLANE_SIZE] = 77;
    write_bytes("data_batch_1.bin", records, RECORD_SIZE);
    write_bytes("data_batch_2.BIN", records, 2 * RECORD_SIZE);
    write_bytes("test_batch.bin", records, RECORD_SIZE);
    const und_data *data = create_data("{type: file, path: ., test_path: test_batch.bin}");
    int32_t label;
    CHECK(data->count == 3 && data->test_count == 1 && data->image.channels == 3);
    CHECK_NEAR(read_original_row(data, 2, &label)[2 * PLANE_SIZE], 77, 1e-12);
    CHECK(label == 9);
    write_bytes("short.bin", records, RECORD_SIZE + 1);
    check_data_rejected("{type: file, path: short.bin}",
                        "3074 bytes are not a multiple of the 3073");
}

static void test_crops_cover_image_except_held_out_strip()
{
    enum { ROWS = 12, COLUMNS = 5, STRIP_TOP = 9 };
    write_ramp("ramp.png", ROWS, COLUMNS);
    const und_data *data = create_data(
        "{type: file, path: ramp.png, crop: [2, 3], test_fraction: 0.25, dequantize: false}");
    for (int held_out = 0; held_out < 2; held_out++) {
        double *x =
            sample_data(held_out ? und_data_take_held_out : und_data_draw, data, SAMPLE_COUNT).x;
        und_data_to_own_units(data, SAMPLE_COUNT, x, x);
        bool is_sampled[ROWS * COLUMNS] = {};
        for (size_t n = 0; n < SAMPLE_COUNT; n++) {
            is_sampled[lround(x[n])] = true;
            CHECK_NEAR(x[(data->dim - 1) * SAMPLE_COUNT + n] - x[n], COLUMNS + 2, 1e-12);
        }
        for (int corner = 0; corner < ROWS * COLUMNS; corner++) {
            int top = corner / COLUMNS;
            bool is_allowed = held_out ? top >= STRIP_TOP && top + 2 <= ROWS : top + 2 <= STRIP_TOP;
            CHECK(is_sampled[corner] == (is_allowed && corner % COLUMNS + 3 <= COLUMNS));
        }
    }
    /* The moments are those of random crops, estimated from 65,536 of them. */
    double variance = COLUMNS * COLUMNS * (8 * 8 - 1) / 12.0 + (3 * 3 - 1) / 12.0;
    CHECK_NEAR(data->variance[0] * pow(data->scale[0], 2), variance, 5 * variance / 256);
}

static void test_dequantization_spans_one_level()
{
    write_ramp("ramp.png", 1, 3);
    const und_data *data = create_data("{type: file, path: ramp.png}");
    double *x = sample_data(und_data_draw, data, SAMPLE_COUNT).x;
    und_data_to_own_units(data, SAMPLE_COUNT, x, x);
    double mean_square = 0;
    for (size_t n = 0; n < SAMPLE_COUNT; n++) {
        CHECK(fabs(x[2 * SAMPLE_COUNT + n] - 2) < 0.5);
        mean_square += pow(x[2 * SAMPLE_COUNT + n] - 2, 2) / SAMPLE_COUNT;
    }
    CHECK_NEAR(mean_square, 1.0 / 12,
               5 / sqrt(180 * SAMPLE_COUNT)); /* u^2 has the variance 1/180 */
    CHECK_NEAR(data->variance[2] * pow(data->scale[2], 2), 1.0 / 12, 1e-15);

    data = create_data("{type: file, path: ramp.png, standardize: true}");
    CHECK(data->shift[0] == 1 && data->shift[2] == 1);
    CHECK_NEAR(data->scale[2], sqrt(2.0 / 3), 1e-15);
}

static void test_binarization_by_threshold_and_by_sampling()
{
    enum { SIDE = 128, LEVELS = 256 };
    write_ramp("ramp.png", SIDE, SIDE);
    const und_data *data = create_data("{type: file, path: ramp.png, binarize: true}");
    CHECK(data->binary && !data->scale && !data->dequantized);
    CHECK(read_original_row(data, 0, nullptr)[127] == 0 &&
          read_original_row(data, 0, nullptr)[128] == 1);

    data = create_data("{type: file, path: ramp.png, binarize: true, binarize_by: sampling}");
    const double *bits = read_original_row(data, 0, nullptr);
    const double half = SIDE * SIDE / 2.0;
    double dark_rate = 0;
    for (size_t i = 0; i < data->dim; i++)
        dark_rate += i % LEVELS < LEVELS / 2 ? bits[i] / half : 0;
    CHECK_NEAR(dark_rate, 63.5 / 255, 5 * 0.5 / sqrt(half));
    check_data_rejected("{type: file, path: ramp.png, binarize: true, dequantize: true}", "0 or 1");
}

/* The pooled moments are the published ones, to their four decimals. */
static void test_fashion_mnist_matches_published_moments()
{
    const char *directory = "/usr/share/datasets/fashion-mnist";
    const und_data *data = create_data(FORMAT(
        "{type: file, path: %s/train-images-idx3-ubyte.gz, labels: %s/train-labels-idx1-ubyte.gz, "
        "standardize: true}",
        directory, directory));
    CHECK(data->count == 60000 && data->dim == 784 && data->classes == 10);
    CHECK_NEAR(data->shift[0] / 255, 0.2860, 1e-4);
    CHECK_NEAR(data->scale[0] / 255, 0.3530, 1e-4);
}

SUITE(image_formats, TEST(test_png_reads_every_color_type_and_bit_depth),
      TEST(test_subdirectories_define_class_labels), TEST(test_cifar_batches_are_concatenated),
      TEST(test_crops_cover_image_except_held_out_strip), TEST(test_dequantization_spans_one_level),
      TEST(test_binarization_by_threshold_and_by_sampling),
      TEST(test_fashion_mnist_matches_published_moments))
