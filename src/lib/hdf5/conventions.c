#include "lib/hdf5/conventions.h"

#include <limits.h>
#include <math.h>
#include <string.h>
#include <strings.h>

enum { MAX_ATTRIBUTE_VALUES = 16, MAX_TEXT_SIZE = 32 };

typedef struct numeric_attribute {
    size_t count; /* 0 if the attribute is absent */
    double values[MAX_ATTRIBUTE_VALUES];
} numeric_attribute;

/* The attributes of the CF conventions, sections 2.5.1 and 8.1. */
typedef struct value_encoding {
    numeric_attribute fill, missing, range, min, max, scale, offset;
    double unsigned_modulus; /* added to negative values under _Unsigned; otherwise 0 */
} value_encoding;

static bool has_attribute(hid_t object, const char *key)
{
    return H5Aexists(object, key) > 0;
}

/* Whether the attribute `key` is one string that equals `expected`, ignoring case. */
static bool has_text_attribute(hid_t object, const char *key, const char *expected)
{
    if (!has_attribute(object, key))
        return false;
    UND_SCOPED hid_t attribute = H5Aopen(object, key, H5P_DEFAULT);
    UND_SCOPED hid_t type = H5Aget_type(attribute);
    UND_SCOPED hid_t space = H5Aget_space(attribute);
    if (H5Tget_class(type) != H5T_STRING || H5Sget_simple_extent_npoints(space) != 1)
        return false;
    if (H5Tis_variable_str(type) > 0) {
        char *text = nullptr;
        bool is_equal =
            H5Aread(attribute, type, (void *)&text) >= 0 && text && strcasecmp(text, expected) == 0;
        H5free_memory(text);
        return is_equal;
    }
    char text[MAX_TEXT_SIZE] = {};
    return H5Tget_size(type) < sizeof text && H5Aread(attribute, type, text) >= 0 &&
           strcasecmp(text, expected) == 0;
}

static bool read_numeric_attribute(hid_t object, const char *key, numeric_attribute *out)
{
    if (!has_attribute(object, key))
        return true;
    UND_SCOPED hid_t attribute = H5Aopen(object, key, H5P_DEFAULT);
    UND_SCOPED hid_t space = H5Aget_space(attribute);
    const hssize_t count = H5Sget_simple_extent_npoints(space);
    out->count = (size_t)count;
    return count >= 0 && count <= MAX_ATTRIBUTE_VALUES &&
           H5Aread(attribute, H5T_NATIVE_DOUBLE, out->values) >= 0;
}

/* Without _FillValue, netCDF fills unwritten elements with a default for their type, and stores
 * that as the dataset's fill value. A byte has no default that counts as missing. */
static void read_default_fill(hid_t file, hid_t dataset, size_t type_size, numeric_attribute *fill)
{
    UND_SCOPED hid_t properties = H5Dget_create_plist(dataset);
    H5D_fill_value_t status;
    const bool is_netcdf = has_attribute(file, "_NCProperties") ||
                           has_attribute(dataset, "_Netcdf4Coordinates") ||
                           has_attribute(dataset, "_Netcdf4Dimid");
    if (is_netcdf && type_size > 1 && H5Pfill_value_defined(properties, &status) >= 0 &&
        status == H5D_FILL_VALUE_USER_DEFINED)
        fill->count = H5Pget_fill_value(properties, H5T_NATIVE_DOUBLE, fill->values) >= 0;
}

static bool read_encoding(const und_hdf5_file *source, const char *name, hid_t dataset,
                          value_encoding *encoding, und_error *error)
{
    UND_SCOPED hid_t type = H5Dget_type(dataset);
    const size_t type_size = H5Tget_size(type);
    const bool is_float = H5Tget_class(type) == H5T_FLOAT;
    if (!is_float && has_text_attribute(dataset, "_Unsigned", "true"))
        encoding->unsigned_modulus = ldexp(1, (int)type_size * CHAR_BIT);
    if (!has_attribute(dataset, "_FillValue"))
        read_default_fill(source->file, dataset, type_size, &encoding->fill);

    const struct {
        const char *key;
        numeric_attribute *attribute;
        bool has_stored_type;
    } rows[] = {
        {"_FillValue", &encoding->fill, true},    {"missing_value", &encoding->missing, true},
        {"valid_range", &encoding->range, true},  {"valid_min", &encoding->min, true},
        {"valid_max", &encoding->max, true},      {"scale_factor", &encoding->scale, false},
        {"add_offset", &encoding->offset, false},
    };
    for (size_t row = 0; row < sizeof rows / sizeof *rows; row++) {
        numeric_attribute *attribute = rows[row].attribute;
        if (!read_numeric_attribute(dataset, rows[row].key, attribute)) {
            und_h5_pop_error();
            return und_fail(error, UND_BAD_INPUT,
                            "%s: the attribute %s of \"%s\" is not a number; correct or remove it",
                            source->path, rows[row].key, name);
        }
        for (size_t i = 0; rows[row].has_stored_type && i < attribute->count; i++) {
            double *value = &attribute->values[i];
            *value = is_float && type_size == sizeof(float) ? (double)(float)*value : *value;
            *value += *value < 0 ? encoding->unsigned_modulus : 0;
        }
    }
    return true;
}

static bool contains_value(const numeric_attribute *attribute, double value)
{
    for (size_t i = 0; i < attribute->count; i++)
        if (attribute->values[i] == value)
            return true;
    return false;
}

static double get_value_or(const numeric_attribute *attribute, size_t index, double fallback)
{
    return index < attribute->count ? attribute->values[index] : fallback;
}

static void decode_values(const value_encoding *encoding, und_hdf5_array *array)
{
    const double min =
        get_value_or(&encoding->range, 0, get_value_or(&encoding->min, 0, -INFINITY));
    const double max = get_value_or(&encoding->range, 1, get_value_or(&encoding->max, 0, INFINITY));
    const double scale = get_value_or(&encoding->scale, 0, 1);
    const double offset = get_value_or(&encoding->offset, 0, 0);
    const bool is_packed = scale != 1 || offset != 0;
    for (size_t i = 0; i < array->count; i++) {
        double value = array->values[i];
        if (value < 0)
            value += encoding->unsigned_modulus;
        if (value < min || value > max || contains_value(&encoding->fill, value) ||
            contains_value(&encoding->missing, value))
            value = NAN;
        array->values[i] = is_packed ? value * scale + offset : value;
    }
    if (is_packed)
        array->integer_bytes = 0;
}

/* MATLAB stores a column-major array as it is, and so declares its axes in reverse. */
static void reverse_axes(und_hdf5_array *array)
{
    for (size_t i = 0; i < array->rank / 2; i++) {
        const size_t length = array->shape[i];
        array->shape[i] = array->shape[array->rank - 1 - i];
        array->shape[array->rank - 1 - i] = length;
    }
    array->column_major = true;
}

bool und_hdf5_check_matlab_variable(const und_hdf5_file *source, const char *name, und_arena *arena,
                                    und_error *error)
{
    char *path = und_format(arena, "%s", name);
    for (char *end = path + strlen(path); end && end > path; end = strrchr(path, '/')) {
        *end = '\0';
        UND_SCOPED hid_t object = und_hdf5_file_open_object(source, path, error);
        if (object < 0)
            return false;
        if (has_attribute(object, "MATLAB_sparse"))
            return und_fail(error, UND_BAD_INPUT,
                            "%s: \"%s\" is a sparse MATLAB matrix; save full(%s) instead",
                            source->path, path, path);
        if (has_attribute(object, "MATLAB_empty") ||
            has_attribute(object, "MATLAB_object_decode") ||
            has_text_attribute(object, "MATLAB_class", "char"))
            return und_fail(error, UND_BAD_INPUT,
                            "%s: the MATLAB variable \"%s\" is empty, text or an object such as a "
                            "table; save a numeric matrix, as from table2array",
                            source->path, path);
    }
    return true;
}

bool und_hdf5_apply_conventions(const und_hdf5_file *source, const char *name,
                                und_hdf5_array *array, und_error *error)
{
    UND_SCOPED hid_t dataset = und_hdf5_file_open_object(source, name, error);
    value_encoding encoding = {};
    if (dataset < 0 || !read_encoding(source, name, dataset, &encoding, error))
        return false;
    decode_values(&encoding, array);
    if (has_attribute(dataset, "MATLAB_class"))
        reverse_axes(array);
    return true;
}
