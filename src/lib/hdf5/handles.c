#include "lib/hdf5/handles.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* A copy of the innermost error, since any later call, even a close, clears HDF5's global stack. */
static char error_message[UND_MESSAGE_SIZE / 4];
static bool has_pending_error;

static herr_t save_innermost_error(unsigned depth, const H5E_error2_t *entry, void *)
{
    if (depth > 0 || !entry->desc)
        return 0;
    /* The file driver embeds errno in a long list of offsets and addresses. */
    static const char marker[] = "errno = ";
    const char *errno_text = strstr(entry->desc, marker);
    const int decimal_base = 10;
    snprintf(error_message, sizeof error_message, "%s",
             errno_text ? strerror((int)strtol(errno_text + strlen(marker), nullptr, decimal_base))
                        : entry->desc);
    has_pending_error = true;
    return 0;
}

static herr_t record_error(hid_t stack, void *unused)
{
    return has_pending_error ? 0 : H5Ewalk2(stack, H5E_WALK_UPWARD, save_innermost_error, unused);
}

void und_h5_init()
{
    H5dont_atexit(); /* its handler crashes on a file whose close has failed */
    H5Eset_auto2(H5E_DEFAULT, record_error, nullptr);
    H5PLset_loading_state(0); /* a file's filters must not cause code to be loaded */
    has_pending_error = false;
}

const char *und_h5_pop_error()
{
    const char *text = has_pending_error ? error_message : "unexpected contents";
    has_pending_error = false;
    return text;
}

void und_h5_release(const hid_t *handle)
{
    if (*handle >= 0)
        H5Idec_ref(*handle);
}

bool und_h5_close(hid_t *handle)
{
    hid_t open_handle = *handle;
    *handle = H5I_INVALID_HID;
    if (open_handle < 0)
        return true;
    return (H5Iget_type(open_handle) == H5I_FILE ? H5Fclose(open_handle) : H5Oclose(open_handle)) >=
           0;
}

hid_t und_h5_create_string_type()
{
    hid_t type = H5Tcopy(H5T_C_S1);
    H5Tset_size(type, H5T_VARIABLE);
    H5Tset_cset(type, H5T_CSET_UTF8);
    return type;
}

hid_t und_h5_create_property_list(hid_t list_class)
{
    const unsigned order = H5P_CRT_ORDER_TRACKED | H5P_CRT_ORDER_INDEXED;
    hid_t list = H5Pcreate(list_class);
    H5Pset_obj_track_times(list, false);
    H5Pset_attr_creation_order(list, order);
    if (list_class != H5P_DATASET_CREATE)
        H5Pset_link_creation_order(list, order);
    return list;
}

static hid_t open_or_create_child(hid_t parent, const char *name)
{
    if (H5Lexists(parent, name, H5P_DEFAULT) > 0)
        return H5Gopen2(parent, name, H5P_DEFAULT);
    UND_SCOPED hid_t link = H5Pcreate(H5P_LINK_CREATE);
    UND_SCOPED hid_t creation_properties = und_h5_create_property_list(H5P_GROUP_CREATE);
    H5Pset_char_encoding(link, H5T_CSET_UTF8);
    return H5Gcreate2(parent, name, link, creation_properties, H5P_DEFAULT);
}

hid_t und_h5_open_or_create_group(hid_t parent, const char *path)
{
    und_arena *scratch = und_arena_new();
    char *remaining_path = und_format(scratch, "%s", path);
    hid_t group = H5Gopen2(parent, ".", H5P_DEFAULT);
    for (const char *name; group >= 0 && (name = strtok_r(remaining_path, "/", &remaining_path));) {
        UND_SCOPED hid_t parent_group = group;
        group = open_or_create_child(parent_group, name);
    }
    und_arena_free(scratch);
    return group;
}

static bool set_attribute(hid_t object, const char *key, hid_t stored_type, hid_t memory_type,
                          const void *value)
{
    if (H5Aexists(object, key) > 0 && H5Adelete(object, key) < 0)
        return false;
    UND_SCOPED hid_t space = H5Screate(H5S_SCALAR);
    UND_SCOPED hid_t attribute =
        H5Acreate2(object, key, stored_type, space, H5P_DEFAULT, H5P_DEFAULT);
    return attribute >= 0 && H5Awrite(attribute, memory_type, value) >= 0;
}

bool und_h5_set_text_attribute(hid_t object, const char *key, const char *text)
{
    UND_SCOPED hid_t type = und_h5_create_string_type();
    return set_attribute(object, key, type, type, &text);
}

bool und_is_exact_integer(double value)
{
    return value == rint(value) && fabs(value) <= 0x1p53;
}

bool und_h5_set_number_attribute(hid_t object, const char *key, double value)
{
    hid_t type = und_is_exact_integer(value) ? H5T_STD_I64LE : H5T_IEEE_F64LE;
    return set_attribute(object, key, type, H5T_NATIVE_DOUBLE, &value);
}
