#include "app/results/attributes.h"

#include <undiffuse/dynamic_array.h>

#include <limits.h>

static bool is_variable_string(hid_t type)
{
    return H5Tget_class(type) == H5T_STRING && H5Tis_variable_str(type) > 0;
}

static const char *move_to_arena(char *text, und_arena *arena)
{
    const char *copy = und_format(arena, "%s", text ? text : "");
    H5free_memory(text);
    return copy;
}

static bool read_text(hid_t attribute, hid_t type, und_arena *arena, const char **text)
{
    if (is_variable_string(type)) {
        char *stored = nullptr;
        UND_SCOPED hid_t native_type = H5Tget_native_type(type, H5T_DIR_DEFAULT);
        if (H5Aread(attribute, native_type, &stored) < 0)
            return false;
        *text = move_to_arena(stored, arena);
        return true;
    }
    size_t size = H5Tget_size(type);
    if (size > H5Aget_storage_size(attribute) || size > USHRT_MAX)
        return true;
    char *buffer = und_alloc(arena, size + 1, 1);
    *text = buffer;
    return H5Aread(attribute, type, buffer) >= 0;
}

/* Leaves value->text nullptr unless the attribute is a single string or number. */
static bool read_value(hid_t attribute, und_arena *arena, und_attribute_value *value)
{
    UND_SCOPED hid_t type = H5Aget_type(attribute);
    UND_SCOPED hid_t space = H5Aget_space(attribute);
    H5T_class_t type_class = H5Tget_class(type);
    if (H5Sget_simple_extent_npoints(space) != 1)
        return true;
    if (type_class == H5T_STRING)
        return read_text(attribute, type, arena, &value->text);
    if ((type_class != H5T_INTEGER && type_class != H5T_FLOAT) ||
        H5Tget_size(type) > sizeof(double))
        return true;
    double number;
    if (H5Aread(attribute, H5T_NATIVE_DOUBLE, &number) < 0)
        return false;
    value->is_number = true;
    value->text = und_format(arena, und_is_exact_integer(number) ? "%.0f" : "%.15g", number);
    return true;
}

typedef struct attribute_list {
    und_arena *arena;
    size_t count;
    und_attribute_value *items;
} attribute_list;

static herr_t collect_attribute(hid_t object, const char *key, const H5A_info_t *, void *context)
{
    attribute_list *list = context;
    und_attribute_value value = {.key = und_format(list->arena, "%s", key)};
    UND_SCOPED hid_t attribute = H5Aopen(object, key, H5P_DEFAULT);
    if (attribute < 0 || !read_value(attribute, list->arena, &value))
        return -1;
    if (value.text) {
        list->items = und_array_grow(list->arena, list->items, list->count, sizeof value);
        list->items[list->count++] = value;
    }
    return 0;
}

bool und_read_attributes(hid_t object, und_arena *arena, und_group_info *info)
{
    unsigned order_flags = 0;
    UND_SCOPED hid_t creation_properties = H5Iget_type(object) == H5I_DATASET
                                               ? H5Dget_create_plist(object)
                                               : H5Gget_create_plist(object);
    H5Pget_attr_creation_order(creation_properties, &order_flags);
    attribute_list list = {.arena = arena};
    if (H5Aiterate2(object, order_flags ? H5_INDEX_CRT_ORDER : H5_INDEX_NAME, H5_ITER_INC, nullptr,
                    collect_attribute, &list) < 0)
        return false;
    info->attribute_count = list.count;
    info->attributes = list.items;
    return true;
}

const char *const *und_read_labels(const und_hdf5_file *hdf5_file, hid_t dataset, size_t count,
                                   und_arena *arena)
{
    hsize_t file_bytes = 0;
    H5Fget_filesize(hdf5_file->file, &file_bytes);
    UND_SCOPED hid_t type = H5Dget_type(dataset);
    if (!is_variable_string(type) || count > file_bytes / sizeof(char *))
        return nullptr;
    UND_SCOPED hid_t native_type = H5Tget_native_type(type, H5T_DIR_DEFAULT);
    char **stored = und_alloc(arena, count, sizeof *stored);
    const char **labels = und_alloc(arena, count, sizeof *labels);
    bool ok = H5Dread(dataset, native_type, H5S_ALL, H5S_ALL, H5P_DEFAULT, stored) >= 0;
    for (size_t i = 0; ok && i < count; i++)
        labels[i] = move_to_arena(stored[i], arena);
    return ok ? labels : nullptr;
}
