/* Finds and reads one array of an untrusted HDF5 file. */
#include "lib/hdf5/conventions.h"
#include "lib/hdf5/subprocess_check.h"

#include <string.h>

enum { MAX_LISTED_NAMES = 12 };

/* The arrays of a file, excluding scalars and dimension scales. */
typedef struct dataset_list {
    const und_hdf5_file *source;
    und_arena *arena;
    size_t count;
    const char *first_name, *names;
} dataset_list;

static bool is_array(hid_t object)
{
    if (H5Iget_type(object) != H5I_DATASET || H5Aexists(object, "REFERENCE_LIST") > 0)
        return false;
    UND_SCOPED hid_t space = H5Dget_space(object);
    return H5Sget_simple_extent_ndims(space) > 0;
}

static herr_t append_array_name(hid_t, const char *name, const H5L_info_t *link, void *context)
{
    dataset_list *list = context;
    und_error ignored;
    /* MATLAB keeps the parts of cell arrays and objects in #refs# and #subsystem#. */
    if (link->type != H5L_TYPE_HARD || (name[0] == '#' && strstr(name, "#/")))
        return 0;
    UND_SCOPED hid_t object = und_hdf5_file_open_object(list->source, name, &ignored);
    if (object >= 0 && !is_array(object) && H5Aexists(object, "MATLAB_sparse") <= 0)
        return 0;
    const char *slash = strrchr(name, '/');
    if (slash && H5Aexists_by_name(list->source->file,
                                   und_format(list->arena, "%.*s", (int)(slash - name), name),
                                   "MATLAB_sparse", H5P_DEFAULT) > 0)
        return 0;
    if (++list->count == 1)
        list->first_name = list->names = und_format(list->arena, "%s", name);
    else
        list->names = und_format(list->arena, "%s, %s", list->names,
                                 list->count > MAX_LISTED_NAMES ? "and more" : name);
    return list->count > MAX_LISTED_NAMES;
}

static bool list_arrays(dataset_list *list, und_error *error)
{
    return H5Lvisit(list->source->file, H5_INDEX_NAME, H5_ITER_INC, append_array_name, list) >= 0 ||
           und_hdf5_file_report_error(list->source, "/", error);
}

static bool is_missing(const und_hdf5_file *source, const char *name)
{
    und_error error;
    UND_SCOPED hid_t object = und_hdf5_file_open_object(source, name, &error);
    return object < 0 && (strstr(error.message, "doesn't exist") || strstr(error.message, "found"));
}

static bool read_array(const char *path, const char *dataset, und_arena *scratch, und_arena *arena,
                       und_hdf5_array *array, und_error *error)
{
    dataset_list list = {.source = und_hdf5_file_open(path, scratch, error), .arena = scratch};
    if (!list.source)
        return false;
    if (!dataset || is_missing(list.source, dataset)) {
        if (!list_arrays(&list, error))
            return false;
        if (list.count == 0)
            return und_fail(error, UND_BAD_INPUT,
                            "%s contains no array other than scalars and dimension scales", path);
        if (dataset)
            return und_fail(error, UND_BAD_INPUT, "%s has no dataset \"%s\"; it holds %s", path,
                            dataset, list.names);
        if (list.count > 1)
            return und_fail(error, UND_BAD_INPUT,
                            "%s holds several arrays; choose one with \"dataset\": %s", path,
                            list.names);
        dataset = list.first_name;
    }
    return und_hdf5_check_matlab_variable(list.source, dataset, scratch, error) &&
           und_hdf5_file_read_numbers(list.source, dataset, nullptr, nullptr, arena, array,
                                      error) &&
           und_hdf5_apply_conventions(list.source, dataset, array, error);
}

static void try_reading(const char *path, const void *dataset, und_arena *arena, und_error *error)
{
    read_array(path, dataset, arena, arena, &(und_hdf5_array){}, error);
}

bool und_hdf5_read(const char *path, const char *dataset, und_arena *arena, und_hdf5_array *array,
                   und_error *error)
{
    und_arena *scratch = und_arena_new();
    bool succeeded = und_check_in_subprocess(path, try_reading, dataset, error) &&
                     read_array(path, dataset, scratch, arena, array, error);
    und_arena_free(scratch);
    return succeeded;
}
