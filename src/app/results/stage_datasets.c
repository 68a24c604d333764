#include "app/results/stage_datasets.h"

#include <hdf5_hl.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

/* Datasets with at most this many values are initialized to NaN. Filling larger ones would write
 * them twice. */
enum { MAX_PREFILLED_VALUES = 1 << 20 };

static bool write_metadata(hid_t dataset, const char *name, const char *units,
                           const char *long_name)
{
    return und_h5_set_text_attribute(dataset, "units", units && *units ? units : "1") &&
           und_h5_set_text_attribute(dataset, "long_name", long_name ? long_name : name);
}

static bool has_integer_coordinates(const und_axis *axis)
{
    for (size_t i = 0; i < axis->length; i++)
        if (!und_is_exact_integer(axis->values[i]))
            return false;
    return true;
}

/* Writes in blocks, because memory must not grow with the particle count. */
static bool write_index_coordinates(hid_t scale, const und_axis *axis)
{
    enum { BLOCK_LENGTH = 1 << 14 };
    int64_t numbers[BLOCK_LENGTH];
    UND_SCOPED hid_t file_space = H5Dget_space(scale);
    for (hsize_t offset = 0; offset < axis->length; offset += BLOCK_LENGTH) {
        hsize_t count = und_smaller(axis->length - offset, BLOCK_LENGTH);
        for (size_t i = 0; i < count; i++)
            numbers[i] = (int64_t)(axis->first + offset + i);
        UND_SCOPED hid_t memory_space = H5Screate_simple(1, &count, nullptr);
        if (H5Sselect_hyperslab(file_space, H5S_SELECT_SET, &offset, nullptr, &count, nullptr) <
                0 ||
            H5Dwrite(scale, H5T_NATIVE_INT64, memory_space, file_space, H5P_DEFAULT, numbers) < 0)
            return false;
    }
    return true;
}

static bool write_coordinates(hid_t scale, const und_axis *axis, hid_t type)
{
    if (axis->length == 0)
        return true;
    if (axis->values)
        return H5Dwrite(scale, H5T_NATIVE_DOUBLE, H5S_ALL, H5S_ALL, H5P_DEFAULT, axis->values) >= 0;
    if (axis->labels)
        return H5Dwrite(scale, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, axis->labels) >= 0;
    return write_index_coordinates(scale, axis);
}

static hid_t create_coordinate_type(const und_axis *axis, bool is_swept)
{
    if (axis->values)
        return H5Tcopy(is_swept && has_integer_coordinates(axis) ? H5T_STD_I64LE : H5T_IEEE_F64LE);
    return axis->labels ? und_h5_create_string_type() : H5Tcopy(H5T_STD_I64LE);
}

/* netCDF-4 recognizes a dimension without a variable by this text in the scale's name. The dataset
 * is never written, so it takes no storage. */
static bool mark_implicit_scale(hid_t scale, const und_axis *axis)
{
    char name[UND_MESSAGE_SIZE];
    snprintf(name, sizeof name, "This is a netCDF dimension but not a netCDF variable.%10zu",
             axis->length);
    return H5DSset_scale(scale, name) >= 0;
}

static bool create_scale(hid_t group, const und_axis *axis, bool is_swept)
{
    hsize_t length = axis->length;
    UND_SCOPED hid_t type = create_coordinate_type(axis, is_swept);
    UND_SCOPED hid_t space = H5Screate_simple(1, &length, nullptr);
    UND_SCOPED hid_t properties = und_h5_create_property_list(H5P_DATASET_CREATE);
    hid_t scale = H5Dcreate2(group, axis->name, type, space, H5P_DEFAULT, properties, H5P_DEFAULT);
    bool ok = scale >= 0 &&
              (axis->is_implicit ? mark_implicit_scale(scale, axis)
                                 : write_coordinates(scale, axis, type) &&
                                       H5DSset_scale(scale, axis->name) >= 0) &&
              write_metadata(scale, axis->name, axis->units, axis->long_name) &&
              (!is_swept || und_h5_set_number_attribute(scale, "swept", 1));
    return und_h5_close(&scale) && ok;
}

/* The names are also stored as plain text, for readers that do not support dimension scales. */
static bool attach_scales(hid_t group, hid_t dataset, const char *const *names, size_t rank)
{
    und_arena *scratch = und_arena_new();
    const char *list = "";
    bool attached = true;
    for (size_t i = 0; attached && i < rank; i++) {
        UND_SCOPED hid_t scale = H5Dopen2(group, names[i], H5P_DEFAULT);
        attached = scale >= 0 && H5DSattach_scale(dataset, scale, (unsigned)i) >= 0;
        list = und_format(scratch, "%s%s%s", list, i ? " " : "", names[i]);
    }
    attached = attached && (rank == 0 || und_h5_set_text_attribute(dataset, "axes", list));
    und_arena_free(scratch);
    return attached;
}

/* Contiguous storage lets a slab be written with one call, bypassing HDF5's caches. */
static hid_t create_dataset_properties(und_dtype dtype, double count)
{
    const double missing = NAN;
    hid_t properties = und_h5_create_property_list(H5P_DATASET_CREATE);
    H5Pset_alloc_time(properties, H5D_ALLOC_TIME_EARLY);
    if ((dtype == UND_FLOAT64 || dtype == UND_FLOAT32) && count <= MAX_PREFILLED_VALUES)
        H5Pset_fill_value(properties, H5T_NATIVE_DOUBLE, &missing);
    return properties;
}

/* Opens the group that holds the output `name`, and creates it if necessary. */
static hid_t require_parent_group(hid_t group, const char *name)
{
    const char *slash = strrchr(name, '/');
    und_arena *scratch = und_arena_new();
    hid_t parent = und_h5_open_or_create_group(
        group, und_format(scratch, "%.*s", slash ? (int)(slash - name) : 0, name));
    und_arena_free(scratch);
    return parent;
}

static hid_t create_element_type(und_dtype dtype)
{
    return dtype == UND_STRING ? und_h5_create_string_type()
                               : H5Tcopy(dtype == UND_FLOAT64   ? H5T_IEEE_F64LE
                                         : dtype == UND_FLOAT32 ? H5T_IEEE_F32LE
                                                                : H5T_STD_I64LE);
}

static bool create_dataset(hid_t group, const und_output *output, const und_axis *sweep_axes,
                           size_t sweep_rank)
{
    size_t rank = sweep_rank + output->rank;
    hsize_t shape[UND_MAX_RANK] = {};
    const char *names[UND_MAX_RANK] = {};
    double count = 1;
    for (size_t i = 0; i < rank; i++) {
        shape[i] = i < sweep_rank ? sweep_axes[i].length : output->shape[i - sweep_rank];
        names[i] = i < sweep_rank ? sweep_axes[i].name : output->axes[i - sweep_rank];
        count *= (double)shape[i];
    }
    UND_SCOPED hid_t type = create_element_type(output->dtype);
    UND_SCOPED hid_t space = H5Screate_simple((int)rank, shape, nullptr);
    UND_SCOPED hid_t properties = create_dataset_properties(output->dtype, count);
    UND_SCOPED hid_t parent = require_parent_group(group, output->name);
    const char *slash = strrchr(output->name, '/');
    hid_t dataset = H5Dcreate2(parent, slash ? slash + 1 : output->name, type, space, H5P_DEFAULT,
                               properties, H5P_DEFAULT);
    bool ok = dataset >= 0 &&
              write_metadata(dataset, output->name, output->units, output->long_name) &&
              attach_scales(group, dataset, names, rank) &&
              (!output->headline || und_h5_set_number_attribute(dataset, "headline", 1));
    return und_h5_close(&dataset) && ok;
}

/* The scales of the `sweep_rank` swept axes must already be in the group. */
static bool create_outputs(hid_t group, const und_outputs *outputs, const und_axis *sweep_axes,
                           size_t sweep_rank)
{
    bool ok = true;
    for (size_t i = 0; ok && i < outputs->axis_count; i++)
        ok = create_scale(group, &outputs->axes[i], false);
    for (size_t i = 0; ok && i < outputs->output_count; i++)
        ok = create_dataset(group, outputs->outputs[i], sweep_axes, sweep_rank);
    for (size_t i = 0; ok && i < outputs->attribute_count; i++)
        ok = und_h5_set_text_attribute(group, outputs->attributes[i].key,
                                       outputs->attributes[i].text);
    return ok;
}

static bool write_swept_value(hid_t group, const und_axis *axis, size_t index)
{
    if (axis->values)
        return und_h5_set_number_attribute(group, axis->name, axis->values[index]);
    return axis->labels
               ? und_h5_set_text_attribute(group, axis->name, axis->labels[index])
               : und_h5_set_number_attribute(group, axis->name, (double)(axis->first + index));
}

static bool create_point(hid_t stage, const und_sweep_layout *layout, const und_outputs *shared,
                         size_t point, und_arena *scratch)
{
    const und_outputs *point_outputs =
        und_sweep_layout_get_unshared(layout, shared, point, scratch);
    if (point_outputs->axis_count + point_outputs->output_count + point_outputs->attribute_count ==
        0)
        return true;
    size_t indices[UND_MAX_RANK];
    und_sweep_layout_get_indices(layout, point, indices);
    UND_SCOPED hid_t group =
        und_h5_open_or_create_group(stage, und_format(scratch, UND_POINT_PREFIX "%zu", point));
    bool ok = group >= 0 && create_outputs(group, point_outputs, nullptr, 0);
    for (size_t i = 0; ok && i < layout->axis_count; i++)
        ok = write_swept_value(group, &layout->axes[i], indices[i]);
    return ok;
}

bool und_create_stage_datasets(hid_t group, const und_sweep_layout *layout,
                               const und_outputs *shared)
{
    bool ok = true;
    for (size_t i = 0; ok && i < layout->axis_count; i++)
        ok = create_scale(group, &layout->axes[i], true);
    ok = ok && create_outputs(group, shared, layout->axes, layout->axis_count);
    for (size_t point = 0; ok && point < layout->point_count; point++) {
        und_arena *scratch = und_arena_new();
        ok = create_point(group, layout, shared, point, scratch);
        und_arena_free(scratch);
    }
    return ok;
}
