#include "app/results/writer.h"

#include "app/io/atomic_file.h"
#include "app/io/write_error.h"
#include "app/results/open_dataset.h"
#include "app/results/reader_state.h"
#include "app/results/stage_datasets.h"
#include "app/results/sweep_layout.h"
#include "app/results/text_output.h"

#include <string.h>

struct und_result_writer {
    und_result_reader reader;
    und_group_cache group_cache;
    und_atomic_file *file;

    und_arena *stage_arena;
    const und_sweep_layout *layout;
    const und_outputs *shared;
    const char *stage_name;
    hid_t stage;
    /* [shared->output_count], each opened on first use: opening costs more than a small write. */
    hid_t *shared_datasets;

    und_arena *point_arena;
    size_t open_count;
    und_open_dataset *open_datasets;
};

static bool report_write_error(const und_result_writer *writer, und_error *error)
{
    return und_report_write_error(writer->reader.hdf5_file.path, und_h5_pop_error(), error);
}

static bool close_point(und_result_writer *writer)
{
    bool closed = true;
    for (size_t i = 0; i < writer->open_count; i++)
        closed = und_h5_close(&writer->open_datasets[i].handle) && closed;
    writer->open_count = 0;
    und_arena_free(writer->point_arena);
    writer->point_arena = nullptr;
    return closed;
}

static bool close_stage(und_result_writer *writer)
{
    bool closed = close_point(writer);
    for (size_t i = 0; writer->stage_arena && i < writer->shared->output_count; i++)
        closed = und_h5_close(&writer->shared_datasets[i]) && closed;
    und_arena_free(writer->stage_arena);
    writer->stage_arena = nullptr;
    return und_h5_close(&writer->stage) && closed;
}

static bool close_file(und_result_writer *writer)
{
    bool closed = close_stage(writer);
    return und_h5_close(&writer->reader.hdf5_file.file) && closed;
}

static void close_on_cleanup(void *writer)
{
    close_file(writer);
}

und_result_writer *und_result_writer_create(const char *path, und_arena *arena, und_error *error)
{
    und_result_writer *writer = und_alloc(arena, 1, sizeof *writer);
    writer->file = und_atomic_file_create(path, arena, error);
    if (!writer->file)
        return nullptr;

    und_h5_init();
    UND_SCOPED hid_t creation_properties = und_h5_create_property_list(H5P_FILE_CREATE);
    UND_SCOPED hid_t access_properties = H5Pcreate(H5P_FILE_ACCESS);
    /* After an abrupt exit, a flushed file of this format reopens and a later one does not. */
    H5Pset_libver_bounds(access_properties, H5F_LIBVER_V18, H5F_LIBVER_V18);
    /* Values are not buffered, so a write error is reported before its point counts as finished. */
    H5Pset_sieve_buf_size(access_properties, 0);
    H5Pset_file_locking(access_properties, false,
                        true); /* the name is exclusive; cluster file systems may lack locks */
    writer->stage = H5I_INVALID_HID;
    writer->group_cache.arena = arena;
    writer->reader.group_cache = &writer->group_cache;
    writer->reader.hdf5_file = (und_hdf5_file){
        .file = H5Fcreate(writer->file->temporary_path, H5F_ACC_TRUNC, creation_properties,
                          access_properties),
        .path = und_format(arena, "%s", path),
    };
    und_defer(arena, close_on_cleanup, writer);
    return und_result_writer_set_number(writer, "/", "format_version", UND_FORMAT_VERSION, error)
               ? writer
               : nullptr;
}

bool und_result_writer_begin_stage(und_result_writer *writer, const char *name,
                                   const und_sweep_layout *layout, und_error *error)
{
    if (!close_stage(writer))
        return report_write_error(writer, error);
    writer->stage_arena = und_arena_new();
    writer->stage_name = und_format(writer->stage_arena, "%s", name);
    writer->layout = layout;
    writer->shared = und_sweep_layout_get_shared(layout, writer->stage_arena);
    writer->shared_datasets =
        und_take(writer->stage_arena, writer->shared->output_count, sizeof(hid_t));
    for (size_t i = 0; i < writer->shared->output_count; i++)
        writer->shared_datasets[i] = H5I_INVALID_HID;
    writer->stage = und_h5_open_or_create_group(writer->reader.hdf5_file.file, name);
    return (writer->stage >= 0 &&
            und_create_stage_datasets(writer->stage, layout, writer->shared)) ||
           report_write_error(writer, error);
}

/* Otherwise values would be stored against the wrong coordinates. */
static bool check_planned_axes(const und_result_writer *writer, const und_outputs *planned,
                               const und_outputs *outputs, und_error *error)
{
    for (size_t i = 0; i < outputs->axis_count; i++) {
        const und_axis *axis = &outputs->axes[i];
        if (!und_axis_is_equal(axis, und_find_axis(planned, axis->name)))
            return und_fail(error, UND_FAILED,
                            "axis \"%s\" of stage \"%s\" differs from the planned axis; this is a "
                            "bug in undiffuse or in a plugin",
                            axis->name, writer->stage_name);
    }
    return true;
}

/* Returns a new reference to the shared dataset `name`. */
static hid_t open_shared_dataset(und_result_writer *writer, const char *name)
{
    size_t index = 0;
    while (strcmp(writer->shared->outputs[index]->name, name) != 0)
        index++;
    hid_t *dataset = &writer->shared_datasets[index];
    if (*dataset < 0)
        *dataset = H5Dopen2(writer->stage, name, H5P_DEFAULT);
    return *dataset >= 0 && H5Iinc_ref(*dataset) >= 0 ? *dataset : H5I_INVALID_HID;
}

static bool open_output(und_result_writer *writer, size_t point, und_output *output)
{
    const und_sweep_layout *layout = writer->layout;
    bool is_shared = und_find_output(writer->shared, output->name);
    und_open_dataset *dataset = output->dataset = &writer->open_datasets[writer->open_count++];
    dataset->file = writer->reader.hdf5_file.path;
    dataset->sweep_rank = is_shared ? layout->axis_count : 0;
    und_sweep_layout_get_indices(layout, point, dataset->indices);
    dataset->handle = is_shared
                          ? open_shared_dataset(writer, output->name)
                          : H5Dopen2(writer->stage,
                                     und_format(writer->point_arena, UND_POINT_PREFIX "%zu/%s",
                                                point, output->name),
                                     H5P_DEFAULT);
    return dataset->handle >= 0;
}

bool und_result_writer_begin_point(und_result_writer *writer, size_t point, und_outputs *outputs,
                                   und_error *error)
{
    if (!close_point(writer))
        return report_write_error(writer, error);
    if (!check_planned_axes(writer, writer->layout->points[point], outputs, error))
        return false;
    writer->point_arena = und_arena_new();
    writer->open_datasets =
        und_alloc(writer->point_arena, outputs->output_count, sizeof *writer->open_datasets);
    for (size_t i = 0; i < outputs->output_count; i++)
        if (!open_output(writer, point, outputs->outputs[i]))
            return report_write_error(writer, error);
    return true;
}

bool und_result_writer_end_point(und_result_writer *writer, und_error *error)
{
    return close_point(writer) || report_write_error(writer, error);
}

static bool derive_text(und_result_writer *writer, size_t point)
{
    const und_outputs *planned = writer->layout->points[point];
    const und_output *planned_text = und_find_output(planned, "text");
    if (!planned_text || planned_text->dtype != UND_STRING)
        return true;
    und_output text = *planned_text, samples = *und_find_output(planned, "samples");
    if (!close_point(writer))
        return false;
    writer->point_arena = und_arena_new();
    writer->open_datasets = und_alloc(writer->point_arena, 2, sizeof *writer->open_datasets);
    return open_output(writer, point, &text) && open_output(writer, point, &samples) &&
           und_text_output_derive(&text, &samples, und_find_axis(planned, "symbol"));
}

bool und_result_writer_end_stage(und_result_writer *writer, und_error *error)
{
    bool succeeded = true;
    for (size_t point = 0; succeeded && writer->stage_arena && point < writer->layout->point_count;
         point++)
        succeeded = derive_text(writer, point);
    return und_result_writer_close_stage(writer, error) &&
           (succeeded || report_write_error(writer, error));
}

bool und_result_writer_close_stage(und_result_writer *writer, und_error *error)
{
    return (close_stage(writer) && H5Fflush(writer->reader.hdf5_file.file, H5F_SCOPE_LOCAL) >= 0) ||
           report_write_error(writer, error);
}

const und_result_reader *und_result_writer_get_reader(const und_result_writer *writer)
{
    return &writer->reader;
}

bool und_result_writer_read_output(und_result_writer *writer, const char *stage, size_t point,
                                   const char *name, und_arena *arena, und_result *result,
                                   und_error *error)
{
    return und_result_reader_read_output(&writer->reader, stage, point, name, arena, result, error);
}

bool und_result_writer_set_text(und_result_writer *writer, const char *group, const char *key,
                                const char *text, und_error *error)
{
    UND_SCOPED hid_t handle = und_h5_open_or_create_group(writer->reader.hdf5_file.file, group);
    return (handle >= 0 && und_h5_set_text_attribute(handle, key, text)) ||
           report_write_error(writer, error);
}

bool und_result_writer_set_number(und_result_writer *writer, const char *group, const char *key,
                                  double value, und_error *error)
{
    UND_SCOPED hid_t handle = und_h5_open_or_create_group(writer->reader.hdf5_file.file, group);
    return (handle >= 0 && und_h5_set_number_attribute(handle, key, value)) ||
           report_write_error(writer, error);
}

bool und_result_writer_remove_attribute(und_result_writer *writer, const char *key,
                                        und_error *error)
{
    const hid_t file = writer->reader.hdf5_file.file;
    return H5Aexists(file, key) == 0 || H5Adelete(file, key) >= 0 ||
           report_write_error(writer, error);
}

und_atomic_file *und_result_writer_get_file(const und_result_writer *writer)
{
    return writer->file;
}

bool und_result_writer_close(und_result_writer *writer, und_error *error)
{
    return close_file(writer) || report_write_error(writer, error);
}

bool und_result_writer_commit(und_result_writer *writer, bool replace, const char **backup_path,
                              und_error *error)
{
    return und_result_writer_close(writer, error) &&
           und_atomic_file_commit(writer->file, replace, backup_path, error);
}
