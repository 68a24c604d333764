#include "app/results/extent_copy.h"

#include "app/io/write_error.h"
#include "app/results/extent_checksum.h"
#include "app/results/reader_state.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef struct extent {
    uint64_t offset, size;
} extent;

typedef struct extent_streams {
    FILE *names, *ranges, *checksums;
    int descriptor;
    uint32_t *buffer; /* [UND_SEGMENT_BYTES]; nullptr to omit the checksums */
    bool is_finished;
} extent_streams;

static const und_hdf5_file *get_hdf5_file(const und_result_writer *writer)
{
    return &und_result_writer_get_reader(writer)->hdf5_file;
}

static int get_file_descriptor(const und_result_writer *writer)
{
    int *descriptor = nullptr;
    H5Fget_vfd_handle(get_hdf5_file(writer)->file, H5P_DEFAULT, (void **)&descriptor);
    return descriptor ? *descriptor : -1;
}

static und_fill_pattern get_fill_pattern(hid_t dataset)
{
    UND_SCOPED hid_t properties = H5Dget_create_plist(dataset);
    UND_SCOPED hid_t type = H5Dget_type(dataset);
    und_fill_pattern fill = {};
    if (H5Tget_size(type) <= sizeof fill)
        H5Pget_fill_value(properties, type, &fill);
    if (H5Tget_size(type) == sizeof(uint32_t))
        fill.words[1] = fill.words[0];
    return fill;
}

static bool append_checksums(const extent_streams *streams, hid_t dataset, extent range)
{
    const und_fill_pattern fill = get_fill_pattern(dataset);
    for (size_t start = 0; start < range.size; start += UND_SEGMENT_BYTES) {
        const size_t size = und_smaller(range.size - start, UND_SEGMENT_BYTES);
        if (pread(streams->descriptor, streams->buffer, size, (off_t)(range.offset + start)) !=
            (ssize_t)size)
            return false;
        und_segment_write_record(streams->checksums, streams->buffer, size,
                                 streams->is_finished ? nullptr : &fill);
    }
    return true;
}

static herr_t append_extent(hid_t group, const char *name, const H5L_info_t *, void *context)
{
    const extent_streams *streams = context;
    UND_SCOPED hid_t object = H5Oopen(group, name, H5P_DEFAULT);
    if (object < 0 || H5Iget_type(object) != H5I_DATASET)
        return object < 0 ? -1 : 0;
    /* Skips scales: they are written at creation, and labels hold offsets into their own file. So
     * do the strings of a text output. */
    UND_SCOPED hid_t type = H5Dget_type(object);
    if (H5Aexists(object, "CLASS") > 0 || H5Tis_variable_str(type) > 0)
        return 0;
    extent dataset_extent = {.offset = H5Dget_offset(object), .size = H5Dget_storage_size(object)};
    bool written = fprintf(streams->names, "%s\n", name) > 0 &&
                   fwrite(&dataset_extent, sizeof dataset_extent, 1, streams->ranges) == 1 &&
                   (!streams->buffer || append_checksums(streams, object, dataset_extent));
    return written ? 0 : -1;
}

static bool list_extents(und_result_writer *writer, const char *stage_name, extent_streams streams,
                         und_arena *arena, und_stage_extents *extents, und_error *error)
{
    if (!und_result_writer_flush(writer, error))
        return false;
    const und_hdf5_file *hdf5_file = get_hdf5_file(writer);
    char *names = nullptr, *ranges = nullptr, *checksums = nullptr;
    size_t names_size, ranges_size, checksums_size;
    streams.names = open_memstream(&names, &names_size);
    streams.ranges = open_memstream(&ranges, &ranges_size);
    streams.checksums = open_memstream(&checksums, &checksums_size);
    herr_t status = H5Lvisit_by_name(hdf5_file->file, stage_name, H5_INDEX_NAME, H5_ITER_INC,
                                     append_extent, &streams, H5P_DEFAULT);
    fclose(streams.names);
    fclose(streams.ranges);
    fclose(streams.checksums);
    und_defer(arena, free, names);
    und_defer(arena, free, ranges);
    und_defer(arena, free, checksums);
    *extents = (und_stage_extents){names, {ranges, ranges_size}, {checksums, checksums_size}};
    return status >= 0 || und_report_write_error(hdf5_file->path, und_h5_pop_error(), error);
}

bool und_result_writer_get_extents(und_result_writer *writer, const char *stage_name,
                                   bool is_finished, und_arena *arena, und_stage_extents *extents,
                                   und_error *error)
{
    und_arena *scratch = und_arena_new();
    const extent_streams streams = {.descriptor = get_file_descriptor(writer),
                                    .buffer = und_take(scratch, UND_SEGMENT_BYTES, 1),
                                    .is_finished = is_finished};
    bool ok = list_extents(writer, stage_name, streams, arena, extents, error);
    und_arena_free(scratch);
    return ok;
}

bool und_result_writer_flush(und_result_writer *writer, und_error *error)
{
    const und_hdf5_file *hdf5_file = get_hdf5_file(writer);
    return H5Fflush(hdf5_file->file, H5F_SCOPE_LOCAL) >= 0 ||
           und_report_write_error(hdf5_file->path, und_h5_pop_error(), error);
}

bool und_result_writer_sync(und_result_writer *writer, und_error *error)
{
    /* NOLINTNEXTLINE(clang-analyzer-unix.StdCLibraryFunctions): -1 fails, as it should */
    return fdatasync(get_file_descriptor(writer)) == 0 ||
           und_report_write_error(get_hdf5_file(writer)->path, strerror(errno), error);
}

typedef struct extent_copier {
    int source_descriptor, target_descriptor;
    const char *source_path, *target_path;
    uint32_t *buffer;
    und_blob checksums; /* the records not yet consumed */
    und_error *error;
} extent_copier;

static bool read_segment(extent_copier *self, size_t offset, size_t size)
{
    const ssize_t read_size = pread(self->source_descriptor, self->buffer, size, (off_t)offset);
    if (read_size != (ssize_t)size)
        return und_fail(self->error, UND_BAD_INPUT,
                        "cannot read %s: %s; run without --resume to start over", self->source_path,
                        read_size < 0 ? strerror(errno) : "the file is truncated");
    return !self->checksums.bytes || und_segment_restore(&self->checksums, self->buffer, size) ||
           und_fail(self->error, UND_BAD_INPUT,
                    "%s is damaged: bytes %zu to %zu differ from their checksum in the checkpoint; "
                    "run without --resume to start over",
                    self->source_path, offset, offset + size);
}

static bool write_segment(const extent_copier *self, size_t offset, size_t size)
{
    for (size_t done = 0; done < size;) {
        const ssize_t written_size = pwrite(self->target_descriptor, (char *)self->buffer + done,
                                            size - done, (off_t)(offset + done));
        if (written_size < 0)
            return und_report_write_error(self->target_path, strerror(errno), self->error);
        done += (size_t)written_size;
    }
    return true;
}

/* Only verifies `source` if `target` is nullptr. */
static bool copy_extent(extent_copier *self, extent source, const extent *target)
{
    for (size_t start = 0; start < source.size; start += UND_SEGMENT_BYTES) {
        const size_t size = und_smaller(source.size - start, UND_SEGMENT_BYTES);
        if (!read_segment(self, source.offset + start, size) ||
            (target && !write_segment(self, target->offset + start, size)))
            return false;
    }
    return true;
}

/* No version removes a dataset without adding others, so sizes suffice where names are unknown. */
static bool has_same_layout(und_stage_extents source, und_stage_extents target)
{
    const extent *a = source.ranges.bytes, *b = target.ranges.bytes;
    bool same = source.ranges.size == target.ranges.size &&
                (!source.names || strcmp(source.names, target.names) == 0);
    for (size_t i = 0; same && i < target.ranges.size / sizeof(extent); i++)
        same = a[i].size == b[i].size;
    return same;
}

static bool copy_extents(extent_copier *self, und_blob source_extents, const extent *targets)
{
    self->source_descriptor = open(self->source_path, O_RDONLY | O_CLOEXEC);
    if (self->source_descriptor < 0)
        return und_fail(self->error, UND_BAD_INPUT, "cannot read %s: %s", self->source_path,
                        strerror(errno));
    const extent *sources = source_extents.bytes;
    bool copied = true;
    for (size_t i = 0; copied && i < source_extents.size / sizeof(extent); i++)
        copied = copy_extent(self, sources[i], targets ? &targets[i] : nullptr);
    close(self->source_descriptor);
    return copied;
}

bool und_result_writer_copy_extents(und_result_writer *writer, const char *stage_name,
                                    const char *source_path, und_stage_extents extents,
                                    bool *is_same_layout, und_error *error)
{
    und_arena *arena = und_arena_new();
    extent_copier self = {.target_descriptor = get_file_descriptor(writer),
                          .source_path = source_path,
                          .target_path = get_hdf5_file(writer)->path,
                          .buffer = und_take(arena, UND_SEGMENT_BYTES, 1),
                          .checksums = extents.checksums,
                          .error = error};
    und_stage_extents target_extents;
    /* After the flush, HDF5 has no cached data that could later overwrite the copy. */
    bool copied =
        list_extents(writer, stage_name, (extent_streams){}, arena, &target_extents, error);
    *is_same_layout = copied && has_same_layout(extents, target_extents);
    copied = copied && copy_extents(&self, extents.ranges,
                                    *is_same_layout ? target_extents.ranges.bytes : nullptr);
    und_arena_free(arena);
    return copied;
}

void und_result_writer_drop_stage(und_result_writer *writer, const char *stage_name,
                                  bool keep_values)
{
    hid_t file = get_hdf5_file(writer)->file;
    if (keep_values) {
        UND_SCOPED hid_t group = H5Gopen2(file, stage_name, H5P_DEFAULT);
        H5Oincr_refcount(group);
    }
    H5Ldelete(file, stage_name, H5P_DEFAULT);
    und_h5_pop_error(); /* clears the error if the stage was never created */
}
