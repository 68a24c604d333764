#include "harness/result_assertions.h"

#include "harness/files.h"
#include "harness/hdf5_reader.h"
#include "harness/subprocess.h"

#include <hdf5_hl.h>
#include <string.h>
#include <unistd.h>

void check_rejected(const char *yaml, const char *expected_message)
{
    remove(get_test_path("test.h5"));
    process_result run = try_experiment(yaml, "");
    CHECK_NEAR(run.status, UND_BAD_INPUT, 0);
    CHECK_CONTAINS(run.stderr_text, expected_message);
    CHECK(access(get_test_path("test.h5"), F_OK) != 0);
}

void check_estimate(const char *path, size_t index, double expected, double bias)
{
    dataset estimate = read_dataset(path);
    dataset se = read_dataset(FORMAT("%s_se", path));
    REQUIRE(index < estimate.count, "index %zu is out of range for %s", index, path);
    check_near(estimate.values[index], expected, 5 * se.values[index] + bias,
               FORMAT("%s[%zu]", path, index), __FILE__, __LINE__);
}

typedef struct comparison {
    const char *file, *other_file;
    size_t compared_count;
} comparison;

static herr_t compare_link(hid_t root, const char *path, const H5L_info_t *, void *context)
{
    comparison *files = context;
    H5T_class_t type;
    if (strncmp(path, "provenance", strlen("provenance")) == 0 ||
        H5LTget_dataset_info(root, path, nullptr, &type, nullptr) < 0 || type == H5T_STRING)
        return 0;
    dataset a = read_file_dataset(files->file, path);
    dataset b = read_file_dataset(files->other_file, path);
    bool is_identical = a.count == b.count && memcmp((const void *)a.values, (const void *)b.values,
                                                     a.count * sizeof(double)) == 0;
    check_true(is_identical, FORMAT("%s differs", path), __FILE__, __LINE__);
    files->compared_count++;
    return 0;
}

void check_same_results(const char *file, const char *other_file)
{
    comparison files = {.file = file, .other_file = other_file};
    hid_t handle = open_result_file(file);
    H5Lvisit(handle, H5_INDEX_NAME, H5_ITER_INC, compare_link, &files);
    H5Fclose(handle);
    CHECK(files.compared_count > 0);
}
