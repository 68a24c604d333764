#include "app/report/figures/crop_region.h"

#include "app/report/figures/arrays.h"

#include <math.h>

/* Below this fraction of the peak, the heatmap is indistinguishable from white. */
static constexpr double min_visible_fraction = 2e-3;

/* Reads the values in `region`, at the central index of any further axes. */
static const double *read_region(und_stage_view *view, const und_crop_region *region,
                                 und_dataset_view dataset, size_t component)
{
    size_t leading_rank = 1 + dataset.rank - region->source.dataset.rank;
    size_t start[UND_MAX_RANK] = {region->source.time_index, component},
           extent[UND_MAX_RANK] = {1, 1};
    for (size_t i = leading_rank; i < dataset.rank; i++) {
        start[i] = i < leading_rank + 2 ? region->start[i - leading_rank] : dataset.shape[i] / 2;
        extent[i] = i < leading_rank + 2 ? region->extent[i - leading_rank] : 1;
    }
    return und_stage_view_read(view, dataset, start, extent);
}

const double *und_crop_region_read_density(und_stage_view *view, const und_crop_region *region)
{
    return read_region(view, region, region->source.dataset, 0);
}

const double *und_crop_region_read_component(und_stage_view *view, const und_crop_region *region,
                                             const char *name, size_t component)
{
    und_dataset_view density = region->source.dataset,
                     dataset = und_stage_view_find_dataset(view, density.point, name);
    bool has_same_grid = und_dataset_view_has_shape(dataset, density.rank + 1, nullptr) &&
                         dataset.shape[0] == density.shape[0] && component < dataset.shape[1];
    for (size_t i = 1; has_same_grid && i < density.rank; i++)
        has_same_grid = dataset.shape[i + 1] == density.shape[i];
    return has_same_grid ? read_region(view, region, dataset, component) : nullptr;
}

const double *und_crop_region_read_centers(und_stage_view *view, const und_crop_region *region,
                                           size_t axis)
{
    return und_stage_view_read(view,
                               und_dataset_view_make(region->source.dataset.axes[1 + axis], 0),
                               &region->start[axis], &region->extent[axis]);
}

double und_find_peak(const double *values, size_t count)
{
    double peak = 0;
    for (size_t i = 0; i < count; i++)
        peak = fmax(peak, values[i]);
    return peak;
}

static und_crop_region make_full_region(und_panel_source source)
{
    const size_t *shape = source.dataset.shape;
    return (und_crop_region){source, .extent = {shape[1], source.dataset.rank > 2 ? shape[2] : 1}};
}

/* The solver's domain has wide margins, so it is cropped to the cells that have mass in any of
 * `sources`, which must share a grid. A square grid stays square. */
static und_crop_region crop_to_support(und_stage_view *view, const und_panel_source *sources,
                                       size_t count)
{
    und_crop_region region = make_full_region(sources[0]);
    size_t low[2] = {SIZE_MAX, SIZE_MAX}, high[2] = {},
           cell_count = region.extent[0] * region.extent[1];
    for (size_t s = 0; s < count; s++) {
        region.source = sources[s];
        const double *density = und_crop_region_read_density(view, &region);
        double threshold = density ? min_visible_fraction * und_find_peak(density, cell_count) : 0;
        for (size_t cell = 0; density && cell < cell_count; cell++)
            for (size_t axis = 0; axis < 2 && density[cell] > threshold; axis++) {
                size_t index = axis ? cell % region.extent[1] : cell / region.extent[1];
                low[axis] = und_smaller(low[axis], index);
                high[axis] = high[axis] > index ? high[axis] : index;
            }
    }
    if (low[0] == SIZE_MAX)
        return region;
    double fraction =
        fmax((double)(high[0] - low[0] + 2) / (double)region.extent[0],
             region.extent[1] > 1 ? (double)(high[1] - low[1] + 2) / (double)region.extent[1] : 0);
    for (size_t axis = 0; axis < 2; axis++) {
        size_t full_extent = region.extent[axis], center = (low[axis] + high[axis] + 1) / 2;
        size_t extent = region.extent[axis] =
            und_smaller((size_t)ceil(fraction * (double)full_extent), full_extent);
        region.start[axis] =
            und_smaller(center - und_smaller(center, extent / 2), full_extent - extent);
    }
    return region;
}

size_t und_choose_crop_regions(const und_figure_list *figures, size_t max_count,
                               und_crop_region *regions)
{
    und_panel_source sources[UND_MAX_CROP_REGIONS];
    size_t count = und_choose_panel_sources(figures, "density", max_count, sources);
    for (size_t i = 0; i < count; i++) {
        if (figures->view->point_count > 1)
            regions[i] = crop_to_support(figures->view, &sources[i], 1);
        else
            regions[i] = i == 0 ? crop_to_support(figures->view, sources, count) : regions[0];
        regions[i].source = sources[i];
    }
    return count;
}
