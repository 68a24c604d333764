/* Samples the unobserved coordinates conditioned on the observed ones. */
#include "guides/common/observation.h"

#include <undiffuse/plugin.h>

#include <math.h>

typedef struct inpaint {
    observation observation;
    const und_node *mask;
    und_array hole;
} inpaint;

static const und_param mask_list_params[] = {
    {.key = "mask", .type = UND_REALS, .help = "1 for an observed value, and 0 elsewhere"},
    {},
};

static bool read_mask_list(const inpaint *self, const und_setup *setup, und_array *mask)
{
    const und_node *wrapper_map = und_node_with(setup->arena, nullptr, "mask", self->mask);
    if (!und_params_read(mask_list_params, wrapper_map, "inpaint", mask, setup->arena,
                         setup->error))
        return false;
    for (size_t i = 0; i < mask->count; i++)
        if (mask->values[i] != 0 && mask->values[i] != 1)
            return und_refuse(setup, "mask",
                              "mask[%zu] = %g, but each value must be 1 (observed) or 0 (missing)",
                              i, mask->values[i]);
    return true;
}

/* Reads the mask from the first example of a data component. A coordinate is observed if its value
 * exceeds half of the example's maximum. */
static bool read_mask_from_data(inpaint *self, const und_setup *setup, und_array *mask)
{
    und_data mask_data;
    if (!und_make(setup, UND_DATA, &self->mask, &mask_data))
        return false;
    if (!mask_data.read)
        return und_refuse(setup, "mask",
                          "mask has type %s, but must be a list, a `file` or `points`",
                          und_node_type(self->mask));
    double *values = und_take(setup->arena, mask_data.dim, sizeof *values);
    mask_data.read(mask_data.self, 0, nullptr, values);
    und_data_to_own_units(&mask_data, 1, values, values);
    double max_value = 0;
    for (size_t i = 0; i < mask_data.dim; i++)
        max_value = fmax(max_value, values[i]);
    for (size_t i = 0; i < mask_data.dim; i++)
        values[i] = values[i] > max_value / 2;
    *mask = (und_array){.values = values, .count = mask_data.dim};
    return true;
}

/* Expands `hole` to [top, left, height, width]. */
static bool resolve_hole(inpaint *self, const und_setup *setup)
{
    enum { RECTANGLE_VALUE_COUNT = 4 };
    const und_image_shape *image = &setup->data->image;
    const double image_size[2] = {(double)image->rows, (double)image->columns};
    const und_array *hole = &self->hole;
    double *rectangle = und_take(setup->arena, RECTANGLE_VALUE_COUNT, sizeof *rectangle);
    bool is_valid = hole->count == 0 || hole->count == 2 || hole->count == RECTANGLE_VALUE_COUNT;
    for (size_t axis = 0; is_valid && axis < 2; axis++) {
        double size =
            hole->count ? hole->values[hole->count - 2 + axis] : ceil(image_size[axis] / 2);
        double start = hole->count == RECTANGLE_VALUE_COUNT ? hole->values[axis]
                                                            : floor((image_size[axis] - size) / 2);
        is_valid = size == round(size) && start == round(start) && start >= 0 &&
                   start + size <= image_size[axis];
        rectangle[axis] = start;
        rectangle[2 + axis] = size;
    }
    const size_t value_count = hole->count;
    self->hole = (und_array){.values = rectangle,
                             .count = RECTANGLE_VALUE_COUNT,
                             .rank = 1,
                             .shape = {RECTANGLE_VALUE_COUNT}};
    return is_valid ||
           und_refuse(setup, "hole",
                      "hole (%zu values) must be [height, width] or [top, left, height, width], in "
                      "whole pixels within the image's %zu rows and %zu columns",
                      value_count, image->rows, image->columns);
}

static bool build_hole_mask(inpaint *self, const und_setup *setup, und_array *mask)
{
    const und_image_shape *image = &setup->data->image;
    if (!image->channels)
        return und_refuse(setup, "hole",
                          "inpaint needs a `mask` of %zu values, 1 for each observed coordinate "
                          "and 0 for the others, or `observed` rows with missing cells; `hole` "
                          "applies only to images",
                          setup->data->dim);
    if (!resolve_hole(self, setup))
        return false;
    const double *hole = self->hole.values;
    double *values = und_take(setup->arena, image->rows * image->columns, sizeof *values);
    for (size_t row = 0; row < image->rows; row++)
        for (size_t column = 0; column < image->columns; column++)
            values[row * image->columns + column] = row < hole[0] || row >= hole[0] + hole[2] ||
                                                    column < hole[1] || column >= hole[1] + hole[3];
    *mask = (und_array){.values = values, .count = image->rows * image->columns};
    return true;
}

static bool resolve_mask(inpaint *self, const und_setup *setup, und_array *mask)
{
    if (!self->mask && !self->hole.count && self->observation.observed_data.has_missing) {
        double *ones = und_take(setup->arena, setup->data->dim, sizeof *ones);
        und_fill(setup->data->dim, 1, ones);
        *mask = (und_array){.values = ones, .count = setup->data->dim};
        return true;
    }
    if (!self->mask)
        return build_hole_mask(self, setup, mask);
    if (self->hole.count)
        return und_refuse(setup, "hole", "`mask` and `hole` are both set; remove one of them");
    return self->mask->kind == UND_MAP ? read_mask_from_data(self, setup, mask)
                                       : read_mask_list(self, setup, mask);
}

/* Returns the observation if it is a single whole state, else nullptr. */
static const double *read_single_state(const und_data *observed, const und_setup *setup)
{
    if (observed->count != 1 || !observed->read || observed->dim != setup->data->dim)
        return nullptr;
    double *state = und_take(setup->arena, observed->dim, sizeof *state);
    observed->read(observed->self, 0, nullptr, state);
    return state;
}

static bool create_inpaint(void *fields, const und_setup *setup, und_guide *guide)
{
    inpaint *self = fields;
    const und_data *data = setup->data;
    und_array mask = {};
    if (!load_observations(&self->observation, setup, true) || !resolve_mask(self, setup, &mask))
        return false;
    bool is_shared_by_channels = mask.count * data->image.channels == data->dim;
    if (mask.count != data->dim && !is_shared_by_channels)
        return und_refuse(setup, "mask", "the mask has %zu values, but the data has %zu dimensions",
                          mask.count, data->dim);

    const und_data *observed = &self->observation.observed_data;
    if (observed->has_missing && observed->dim != data->dim)
        return und_refuse(setup, "observed",
                          "observed has missing cells, so each row must be a whole state of %zu "
                          "values, but it has %zu; select the same columns as for the data",
                          data->dim, observed->dim);
    const double *single_state = read_single_state(observed, setup);
    size_t *observed_indices = und_take(setup->arena, data->dim, sizeof *observed_indices);
    for (size_t i = 0; i < data->dim; i++)
        if (mask.values[i % mask.count] != 0 && !(single_state && isnan(single_state[i])))
            observed_indices[self->observation.measurement_count++] = i;
    self->observation.indices = observed_indices;
    const char *key = self->mask ? "mask" : self->hole.count ? "hole" : "observed";
    if (self->observation.measurement_count == 0)
        return und_refuse(
            setup, key,
            "%s leaves 0 of %zu coordinates observed; remove the guide to sample unconditionally",
            key, data->dim);
    return create_observation_guide(&self->observation, setup, guide);
}

static const und_param inpaint_params[] = {
    {.key = "mask",
     .type = UND_ANY,
     .offset = offsetof(inpaint, mask),
     .help = "a list with 1 for an observed value and 0 for a missing one, or a `file` whose first "
             "image is bright at the observed pixels; by default the missing cells of each "
             "`observed` row are unknown"},
    {.key = "hole",
     .type = UND_REALS,
     .offset = offsetof(inpaint, hole),
     .bounds = UND_NON_NEGATIVE,
     .help = "for images, instead of a mask: [height, width] at the center, or [top, left, height, "
             "width]; by default half of each side"},
    {.key = "observation",
     .type = UND_INCLUDE,
     .offset = offsetof(inpaint, observation),
     .table = observation_params},
    {},
};

const und_plugin undiffuse_plugin = {
    .abi_version = UND_ABI_VERSION,
    .kind = UND_GUIDE,
    .name = "inpaint",
    .summary = "samples given some of their coordinates",
    .params = inpaint_params,
    .size = sizeof(inpaint),
    .create.guide = create_inpaint,
};
