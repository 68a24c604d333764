#include "harness/hdf5_reader.h"

#include "harness/files.h"

#include <hdf5_hl.h>

hid_t open_result_file(const char *file)
{
    H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr);
    hid_t handle = H5Fopen(get_test_path(file), H5F_ACC_RDONLY, H5P_DEFAULT);
    REQUIRE(handle >= 0, "cannot open %s", file);
    return handle;
}

dataset read_file_dataset(const char *file, const char *path)
{
    hid_t handle = open_result_file(file);
    int rank = 0;
    hsize_t shape[H5S_MAX_RANK] = {};
    bool found = H5LTget_dataset_ndims(handle, path, &rank) >= 0 &&
                 H5LTget_dataset_info(handle, path, shape, nullptr, nullptr) >= 0;
    dataset result = {.rank = (size_t)rank, .count = 1};
    for (size_t axis = 0; axis < result.rank; axis++) {
        result.shape[axis] = shape[axis];
        result.count *= shape[axis];
    }
    double *values = und_alloc(get_test_arena(), result.count, sizeof *values);
    found = found && H5LTread_dataset_double(handle, path, values) >= 0;
    H5Fclose(handle);
    REQUIRE(found, "no numeric dataset at %s", path);
    result.values = values;
    return result;
}

dataset read_dataset(const char *path)
{
    return read_file_dataset("test.h5", path);
}

double read_last_value(const char *path)
{
    dataset series = read_dataset(path);
    return series.values[series.count - 1];
}

bool has_dataset(const char *path)
{
    hid_t handle = open_result_file("test.h5");
    bool found = H5LTpath_valid(handle, path, true) > 0;
    H5Fclose(handle);
    return found;
}

const char *read_attribute(const char *object, const char *key)
{
    hid_t handle = open_result_file("test.h5");
    hid_t attribute = H5Aopen_by_name(handle, object, key, H5P_DEFAULT, H5P_DEFAULT);
    hid_t type = H5Aget_type(attribute);
    char *text = nullptr;
    bool found = H5Tis_variable_str(type) > 0 && H5Aread(attribute, type, (void *)&text) >= 0;
    const char *copy = FORMAT("%s", found ? text : "");
    H5free_memory(text);
    H5Tclose(type);
    H5Aclose(attribute);
    H5Fclose(handle);
    REQUIRE(found, "no string attribute %s", key);
    return copy;
}
