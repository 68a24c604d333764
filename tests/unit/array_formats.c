/* Binary files of numbers: .npy, IDX, HDF5 and gzip. */
#include "harness/data.h"
#include "harness/files.h"

#include <hdf5.h>
#include <math.h>
#include <string.h>
#include <sys/stat.h>
#include <zlib.h>

static const char *write_npy(const char *type, const char *order, const char *shape,
                             const void *values, size_t size)
{
    const char *header =
        FORMAT("{'descr': '%s', 'fortran_order': %s, 'shape': (%s), }\n", type, order, shape);
    const uint8_t preamble[] = {0x93, 'N', 'U', 'M', 'P', 'Y', 1, 0, (uint8_t)strlen(header), 0};
    char *file = und_take(get_test_arena(), sizeof preamble + strlen(header) + size, 1);
    char *end = mempcpy(mempcpy(file, preamble, sizeof preamble), header, strlen(header));
    memcpy(end, values, size);
    write_bytes("array.NPY", file, (size_t)(end - file) + size);
    return "type: file, path: array.NPY";
}

static void write_gzip(const char *name, const void *bytes, unsigned size, int repeat_count)
{
    gzFile stream = gzopen(get_test_path(name), "wb1");
    for (int k = 0; k < repeat_count; k++)
        gzwrite(stream, bytes, size);
    gzclose(stream);
}

static void test_npy_reads_every_real_dtype_in_both_byte_orders()
{
    static const struct {
        const char *type, *big_endian;
        double value;
    } cases[] = {
        {"b1", "\x01", 1},
        {"u1", "\xFE", 254},
        {"i1", "\xFE", -2},
        {"u2", "\xFF\xFE", 65534},
        {"i2", "\xFE\xFF", -257},
        {"u4", "\x80\x00\x00\x01", 2147483649.0},
        {"i4", "\xFF\xFF\xFE\xFF", -257},
        {"u8", "\x80\x00\x00\x00\x00\x00\x00\x00", 0x1p63},
        {"i8", "\xFF\xFF\xFF\xFF\xFF\xFF\xFE\xFF", -257},
        {"f2", "\xC1\x00", -2.5},
        {"f2", "\x00\x03", 0x3p-24},
        {"f4", "\xC0\x20\x00\x00", -2.5},
        {"f8", "\xC0\x04\x00\x00\x00\x00\x00\x00", -2.5},
    };
    for (size_t c = 0; c < 2 * sizeof cases / sizeof *cases; c++) {
        const char *type = FORMAT("%c%s", c % 2 ? '<' : '>', cases[c / 2].type);
        set_test_context("%s", type);
        const size_t size = (size_t)(type[2] - '0');
        char bytes[sizeof(double)];
        for (size_t i = 0; i < size; i++)
            bytes[i] = cases[c / 2].big_endian[c % 2 ? size - 1 - i : i];
        const char *file = write_npy(type, "False", "1,", bytes, size);
        CHECK(read_original_row(create_data(FORMAT("{%s, standardize: false}", file)), 0,
                                nullptr)[0] == cases[c / 2].value);
    }
}

static void test_npy_image_layouts_convert_to_channel_planes()
{
    enum { COUNT = 2, CHANNELS = 3, ROWS = 5, COLUMNS = 6, DIM = CHANNELS * ROWS * COLUMNS };
    static const struct {
        const char *order, *shape;
        size_t example, channel, row, column; /* strides */
    } cases[] = {
        {"False", "2, 3, 5, 6", 90, 30, 6, 1},
        {"False", "2, 5, 6, 3", 90, 1, 18, 3},
        {"True", "2, 3, 5, 6", 1, 2, 6, 30},
        {"True", "2, 5, 6, 3", 1, 60, 2, 10},
    };
    for (size_t c = 0; c < sizeof cases / sizeof *cases; c++) {
        set_test_context("%s %s", cases[c].order, cases[c].shape);
        uint8_t bytes[COUNT * DIM];
        for (size_t k = 0; k < sizeof bytes; k++)
            bytes[k / DIM * cases[c].example + k / (ROWS * COLUMNS) % CHANNELS * cases[c].channel +
                  k / COLUMNS % ROWS * cases[c].row + k % COLUMNS * cases[c].column] = (uint8_t)k;
        const und_data *data = create_data(
            FORMAT("{%s}", write_npy("|u1", cases[c].order, cases[c].shape, bytes, sizeof bytes)));
        CHECK(data->image.channels == CHANNELS && data->image.rows == ROWS && data->dim == DIM);
        for (size_t k = 0; k < sizeof bytes; k++)
            CHECK_NEAR(read_original_row(data, k / DIM, nullptr)[k % DIM], k, 1e-12);
    }

    const int8_t table[] = {1, 2, 3, 4, 5, 6};
    const char *file = write_npy("|i1", "True", "2, 3", table, sizeof table);
    const double *row =
        read_original_row(create_data(FORMAT("{%s, columns: [3, 1]}", file)), 1, nullptr);
    CHECK(row[0] == 6 && row[1] == 2);
}

/* A uniform density on the normalized range must cost log2(levels) bits for any level spacing. */
static void test_quantum_matches_quantization_levels()
{
    enum { PIXEL_COUNT = 256 };
    static const struct {
        int levels;
        bool is_float;
    } cases[] = {{256, false}, {16, false}, {256, true}, {16, true}};
    for (size_t c = 0; c < sizeof cases / sizeof *cases; c++) {
        const int spacing = 255 / (cases[c].levels - 1);
        uint8_t bytes[PIXEL_COUNT];
        float floats[PIXEL_COUNT];
        for (int i = 0; i < PIXEL_COUNT; i++) {
            bytes[i] = (uint8_t)(i % cases[c].levels * spacing);
            floats[i] = (float)bytes[i] / 255;
        }
        const char *file = cases[c].is_float
                               ? write_npy("=f4", "False", "1, 16, 16", floats, sizeof floats)
                               : write_npy("|u1", "False", "1, 16, 16", bytes, sizeof bytes);
        const und_data *data = create_data(FORMAT("{%s}", file));
        CHECK(data->dequantized);
        CHECK_NEAR(2 * data->scale[0] / data->quantum + 1, cases[c].levels, 1e-12);
        CHECK_NEAR(data->mean[0], -1, 1e-15);
    }
}

static void test_invalid_npy_headers_are_rejected()
{
    static const struct {
        const char *type, *shape, *message;
    } cases[] = {
        {"<f8", "3,", "declares 24 bytes of values, but 16 follow"},
        {"<f8", "1,", "declares 8 bytes of values, but 16 follow"},
        {"<f8", "2305843009213693953, 2", "declares 3.68934881474191e+19 bytes"},
        {"<f8", "0, 2", "empty"},
        {"<f8", "", "0 axes"},
        {"<f8", "1, 1, 1, 1, 2", "5 axes"},
        {"<f8", "-2,", "invalid fortran_order or shape"},
        {"<c16", "1,", "dtype is not a real number type"},
        {"|O", "2,", "dtype is not a real number type"},
        {"|u1", "1, 2, 4, 2", "`channels: first`"},
        {"=f8", "2,", "value 1 of example 2"},
    };
    const double values[] = {1, NAN};
    for (size_t c = 0; c < sizeof cases / sizeof *cases; c++) {
        set_test_context("%s (%s)", cases[c].type, cases[c].shape);
        const char *file = write_npy(cases[c].type, "False", cases[c].shape, values, sizeof values);
        check_data_rejected(FORMAT("{%s}", file), cases[c].message);
    }
}

static void test_idx_reads_plain_and_gzip_and_rejects_truncation()
{
    static const uint8_t images[] = {0, 0, 8, 3, 0, 0, 0, 2, 0,   0,
                                     0, 1, 0, 0, 0, 2, 0, 9, 200, 255};
    static const uint8_t labels[] = {0, 0, 8, 1, 0, 0, 0, 2, 7, 4};
    write_gzip("images.GZ", images, sizeof images, 1);
    write_bytes("labels", labels, sizeof labels);
    const und_data *data = create_data("{type: file, path: images.GZ, labels: labels}");
    int32_t label;
    CHECK_NEAR(read_original_row(data, 1, &label)[0], 200, 1e-12);
    CHECK(label == 4 && data->classes == 8 && data->image.columns == 2);
    check_data_rejected("{type: file, path: images.GZ, labels: images.GZ}", "one label each");
    check_data_rejected("{type: file, path: images.GZ, labels: labels, test_path: images.GZ}",
                        "`test_labels`");

    for (size_t size = 2; size < sizeof images; size++) {
        write_bytes("short", images, size);
        check_data_rejected("{type: file, path: short}", "short: ");
    }
    write_gzip("table.gz", "1\n2\n3\n", 6, 1);
    struct stat status;
    stat(get_test_path("table.gz"), &status);
    write_bytes("cut.gz", read_text("table.gz"), (size_t)status.st_size - 1);
    check_data_rejected("{type: file, path: cut.gz}", "gzip stream is corrupt or truncated");
}

static void test_gzip_bombs_and_non_regular_files_are_rejected()
{
    enum { BLOCK_SIZE = 1 << 20, BLOCK_COUNT = 70 };
    write_gzip("bomb.gz", und_alloc(get_test_arena(), BLOCK_SIZE, 1), BLOCK_SIZE, BLOCK_COUNT);
    check_data_rejected("{type: file, path: bomb.gz}", "expands to more than");
    mkfifo(get_test_path("pipe"), S_IRUSR | S_IWUSR);
    check_data_rejected("{type: file, path: pipe}", "not a regular file");
    check_data_rejected("{type: file, path: absent.csv}", "absent.csv: No such file");
}

static void write_compressed_dataset(hid_t file, const char *name, hid_t type, int rank,
                                     const hsize_t *shape, const int *values)
{
    const hsize_t chunk[] = {1, 1, 1};
    hid_t creation_properties = H5Pcreate(H5P_DATASET_CREATE);
    H5Pset_chunk(creation_properties, rank, chunk);
    H5Pset_shuffle(creation_properties);
    H5Pset_deflate(creation_properties, 1);
    hid_t space = H5Screate_simple(rank, shape, nullptr);
    hid_t dataset_id =
        H5Dcreate2(file, name, type, space, H5P_DEFAULT, creation_properties, H5P_DEFAULT);
    H5Dwrite(dataset_id, H5T_NATIVE_INT, H5S_ALL, H5S_ALL, H5P_DEFAULT, values);
    H5Dclose(dataset_id);
    H5Sclose(space);
    H5Pclose(creation_properties);
}

static void test_hdf5_reads_images_labels_and_test_set()
{
    hid_t file = H5Fcreate(get_test_path("set.H5"), H5F_ACC_TRUNC, H5P_DEFAULT, H5P_DEFAULT);
    write_compressed_dataset(file, "x", H5T_STD_U8LE, 3, (hsize_t[]){2, 1, 2},
                             (int[]){0, 9, 200, 255});
    write_compressed_dataset(file, "y", H5T_STD_I64BE, 1, (hsize_t[]){2}, (int[]){1, 0});
    write_compressed_dataset(file, "x_test", H5T_STD_U8LE, 3, (hsize_t[]){1, 1, 2}, (int[]){3, 4});
    write_compressed_dataset(file, "y_test", H5T_IEEE_F32LE, 1, (hsize_t[]){1}, (int[]){2});
    H5Fclose(file);

    const und_data *data = create_data("{type: file, path: set.H5, dataset: x, labels: y, "
                                       "test_dataset: x_test, test_labels: y_test}");
    int32_t label;
    CHECK_NEAR(read_original_row(data, 2, &label)[1], 4, 1e-12);
    CHECK(label == 2 && data->count == 2 && data->test_count == 1 && data->quantum == 1);
    check_data_rejected("{type: file, path: set.H5}", "x_test");
}

SUITE(array_formats, TEST(test_npy_reads_every_real_dtype_in_both_byte_orders),
      TEST(test_npy_image_layouts_convert_to_channel_planes),
      TEST(test_quantum_matches_quantization_levels), TEST(test_invalid_npy_headers_are_rejected),
      TEST(test_idx_reads_plain_and_gzip_and_rejects_truncation),
      TEST(test_gzip_bombs_and_non_regular_files_are_rejected),
      TEST(test_hdf5_reads_images_labels_and_test_set))
