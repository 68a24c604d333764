#include "app/results/dataset_writer.h"

#include "app/io/write_error.h"
#include "app/results/open_dataset.h"
#include "app/results/output_buffer.h"

#include <assert.h>
#include <fcntl.h>

enum { CACHE_RELEASE_BYTES = 1 << 24 };

/* Starts writeback and evicts clean pages from the page cache. Large outputs are then written
 * concurrently with the computation, and do not fill the machine's memory. */
static void release_cache(und_open_dataset *dataset, hid_t written_space)
{
    dataset->cached_bytes += (size_t)H5Sget_simple_extent_npoints(written_space) * sizeof(double);
    if (dataset->cached_bytes < CACHE_RELEASE_BYTES)
        return;
    dataset->cached_bytes = 0;
    UND_SCOPED hid_t file = H5Iget_file_id(dataset->handle);
    int *descriptor;
    if (H5Fget_vfd_handle(file, H5P_DEFAULT, (void **)&descriptor) >= 0)
        posix_fadvise(*descriptor, 0, 0, POSIX_FADV_DONTNEED);
}

static bool write_block(const und_output *output, const size_t *first, const size_t *extent,
                        const double *values, und_error *error)
{
    und_open_dataset *dataset = output->dataset;
    assert(dataset && "only the running point's outputs can be written");
    if (dataset->memory_buffer)
        und_output_buffer_store_block(output, first, extent, values);
    if (dataset->handle < 0 || output->dtype == UND_STRING)
        return true;
    size_t sweep_rank = dataset->sweep_rank, rank = sweep_rank + output->rank;
    hsize_t start[UND_MAX_RANK] = {}, count[UND_MAX_RANK] = {};
    for (size_t i = 0; i < rank; i++) {
        start[i] = i < sweep_rank ? dataset->indices[i] : first[i - sweep_rank];
        count[i] = i < sweep_rank ? 1 : extent[i - sweep_rank];
        if (count[i] == 0)
            return true;
    }
    UND_SCOPED hid_t memory_space = H5Screate_simple((int)rank, count, nullptr);
    UND_SCOPED hid_t file_space = H5Dget_space(dataset->handle);
    if ((rank > 0 &&
         H5Sselect_hyperslab(file_space, H5S_SELECT_SET, start, nullptr, count, nullptr) < 0) ||
        H5Dwrite(dataset->handle, H5T_NATIVE_DOUBLE, memory_space, file_space, H5P_DEFAULT,
                 values) < 0)
        return und_report_write_error(dataset->file, und_h5_pop_error(), error);
    release_cache(dataset, memory_space);
    return true;
}

bool und_output_write(und_output *output, const double *values, und_error *error)
{
    const size_t origin[UND_MAX_RANK] = {};
    return write_block(output, origin, output->shape, values, error);
}

bool und_output_write_slab(und_output *output, size_t axis, size_t first, size_t count,
                           const double *values, und_error *error)
{
    assert(axis < output->rank && first + count <= output->shape[axis]);
    size_t origin[UND_MAX_RANK] = {}, extent[UND_MAX_RANK] = {};
    for (size_t i = 0; i < output->rank; i++)
        extent[i] = output->shape[i];
    origin[axis] = first;
    extent[axis] = count;
    return write_block(output, origin, extent, values, error);
}

bool und_write_estimate(und_estimate_outputs estimate, const double *values, const double *se,
                        const double *exact, und_error *error)
{
    return und_output_write(estimate.value, values, error) &&
           und_output_write(estimate.se, se, error) &&
           (!estimate.exact || und_output_write(estimate.exact, exact, error));
}
