/* HDF5 initialization, error capture and handle management. Main thread only. */
#ifndef UND_HDF5_HANDLES_H
#define UND_HDF5_HANDLES_H

#include "lib/core/private_export.h"
#include <hdf5.h>
#include <undiffuse/setup.h>

/* Call before any other use of HDF5. */
UND_PRIVATE_API void und_h5_init();

/* Returns and clears the message of the first failure since the last call to this function or to
 * und_h5_init. */
UND_PRIVATE_API const char *und_h5_pop_error();

/* Closes the handle when its variable leaves scope. Not for a file or dataset that was written,
 * whose close can fail and must be checked. */
#define UND_SCOPED __attribute__((cleanup(und_h5_release)))
UND_PRIVATE_API void und_h5_release(const hid_t *handle);

/* Closes a handle if it is open, and marks it closed even on failure, since a second close crashes.
 */
UND_PRIVATE_API bool und_h5_close(hid_t *handle);

/* Variable-length UTF-8, the kind of string that netCDF and h5py both read as text. */
UND_PRIVATE_API hid_t und_h5_create_string_type();

/* Returns a creation property list that tracks creation order, which netCDF needs, and omits
 * timestamps, which vary between runs. */
UND_PRIVATE_API hid_t und_h5_create_property_list(hid_t list_class);

/* Opens the group at `path`, creating what is missing. */
UND_PRIVATE_API hid_t und_h5_open_or_create_group(hid_t parent, const char *path);

/* Each replaces an attribute of the same key. An integral value is stored as an integer. */
UND_PRIVATE_API bool und_h5_set_text_attribute(hid_t object, const char *key, const char *text);
UND_PRIVATE_API bool und_h5_set_number_attribute(hid_t object, const char *key, double value);

/* Whether `value` is an integer of magnitude at most 2^53. */
UND_PRIVATE_API bool und_is_exact_integer(double value);

#endif
