/* Reads the data files of the fuzz corpus, which includes every input that has exposed a bug in a
 * reader. */
#include "harness/data.h"

#include <glob.h>

#define CORPUS_DIRECTORY TEST_SOURCE_ROOT "/tests/fuzz/corpus/"

enum { MAX_VALUE_COUNT = 24 };

typedef struct corpus_case {
    const char *name;
    size_t row_count, dim;
    double values[MAX_VALUE_COUNT]; /* [row_count][dim] */
} corpus_case;

/* Decoded from each file's bytes by the specification of its format. */
static const corpus_case cases[] = {
    {"idx/images", 2, 2, {0, 9, 200, 255}},
    {"idx/shorts", 2, 1, {-255, 7}},
    {"npy/halves.npy", 4, 1, {0, 1, 2, 3}},
    /* 0 to 23 in the shape [image][row][column][channel], which is read channel first */
    {"npy/images.npy", 2, 12, {0,  3,  6,  9,  1,  4,  7,  10, 2,  5,  8,  11,
                               12, 15, 18, 21, 13, 16, 19, 22, 14, 17, 20, 23}},
    {"npy/table.npy", 3, 2, {0, 1, 2, 3, 4, 5}},
    {"table/comma", 2, 2, {1.5, -2000, 1234.5, 4}},
    {"table/rows", 2, 2, {1.5, 2, 3, 4}},
    {"table/semicolon", 2, 2, {1.5, 1234.5, -2, 1000}},
    {"table/space", 2, 3, {1, 2, 3, 4.5, 50, 6}},
};

static void test_corpus_files_give_expected_values()
{
    for (const corpus_case *c = cases; c < cases + sizeof cases / sizeof *cases; c++) {
        set_test_context("%s", c->name);
        const und_data *data =
            create_data(FORMAT("{type: file, path: '%s%s'}", CORPUS_DIRECTORY, c->name));
        if (!CHECK(data->count == c->row_count && data->dim == c->dim))
            continue;
        for (size_t row = 0; row < c->row_count; row++) {
            const double *values = read_original_row(data, row, nullptr);
            /* The tolerance is the rounding of normalizing values of up to 2000, and back. */
            for (size_t i = 0; i < c->dim; i++)
                CHECK_NEAR(values[i], c->values[row * c->dim + i], 1e-9);
        }
    }
}

static void test_each_corpus_file_has_expected_values()
{
    glob_t matches = {};
    glob(CORPUS_DIRECTORY "{idx,npy,table}/*", GLOB_BRACE, nullptr, &matches);
    CHECK(matches.gl_pathc == sizeof cases / sizeof *cases);
    globfree(&matches);
}

SUITE(fuzz_corpus, TEST(test_corpus_files_give_expected_values),
      TEST(test_each_corpus_file_has_expected_values))
