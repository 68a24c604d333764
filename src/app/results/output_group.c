#include "app/results/output_group.h"

#include "app/results/dataset_reader.h"
#include "app/results/group_index.h"
#include "app/results/reader_state.h"
#include "lib/hdf5/subprocess_check.h"
#include <undiffuse/dynamic_array.h>

typedef struct group_request {
    const und_result_reader *reader;
    const und_group_info *parent;
    const char *path;
    size_t point;
    und_result *result;

    und_arena *arena;
    und_error *error;
    bool is_error_reported;
} group_request;

static bool read_member(const group_request *request, const char *name)
{
    const und_hdf5_file *file = &request->reader->hdf5_file;
    const char *path = und_format(request->arena, "%s/%s", request->path, name);
    und_hdf5_array array;
    UND_SCOPED hid_t dataset = und_hdf5_file_open_object(file, path, request->error);
    if (dataset < 0 || !und_hdf5_file_read_shape(file, path, dataset, &array, request->error))
        return false;
    und_dataset_info info = {
        .path = path, .rank = array.rank, .sweep_rank = request->parent->sweep_rank};
    bool has_sweep_axes = info.rank >= info.sweep_rank && array.count > 0;
    for (size_t i = 0; i < info.rank; i++) {
        info.shape[i] = array.shape[i];
        has_sweep_axes &=
            i >= info.sweep_rank || info.shape[i] == request->parent->sweep_axes[i]->count;
    }
    if (!has_sweep_axes)
        return und_fail(request->error, UND_BAD_INPUT,
                        "%s: \"%s\" is empty or lacks the swept axes; the file has been altered",
                        file->path, path);

    und_result *result = request->result;
    result->members =
        und_array_grow(request->arena, result->members, result->member_count, sizeof(und_result));
    und_result *member = &result->members[result->member_count++];
    *member = (und_result){.name = und_format(request->arena, "%s", name)};
    return und_result_reader_read_point(request->reader, &info, request->point, request->arena,
                                        member, request->error);
}

static herr_t visit_member(hid_t, const char *name, const H5L_info_t *, void *context)
{
    group_request *request = context;
    request->is_error_reported = !read_member(request, name);
    return request->is_error_reported ? -1 : 0;
}

static bool read_members(group_request request, und_arena *arena, und_error *error)
{
    const und_hdf5_file *file = &request.reader->hdf5_file;
    request.arena = arena;
    request.error = error;
    UND_SCOPED hid_t group = und_hdf5_file_open_object(file, request.path, error);
    if (group < 0)
        return false;
    return H5Literate(group, H5_INDEX_NAME, H5_ITER_INC, nullptr, visit_member, &request) >= 0 ||
           (!request.is_error_reported && und_hdf5_file_report_error(file, request.path, error));
}

static void try_read_members(const char *, const void *request, und_arena *arena, und_error *error)
{
    read_members(*(const group_request *)request, arena, error);
}

bool und_output_group_read(const und_result_reader *reader, const und_group_info *parent,
                           const char *name, size_t point, und_arena *arena, und_result *result,
                           und_error *error)
{
    if (!parent || !und_group_has_child(parent, name))
        return true;
    const group_request request = {.reader = reader,
                                   .parent = parent,
                                   .path = und_format(arena, "%s/%s", parent->path, name),
                                   .point = point,
                                   .result = result};
    return (!reader->is_untrusted ||
            und_check_in_subprocess(reader->hdf5_file.path, try_read_members, &request, error)) &&
           read_members(request, arena, error);
}
