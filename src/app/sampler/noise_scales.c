#include "app/sampler/noise_scales.h"

#include "app/sampler/row_spacing.h"

#include <math.h>

/* Noise is negligible if it is smaller than the data's scale by this factor, and vice versa. */
static constexpr double negligible_ratio = 100;

static double get_largest_scale(const und_data *data)
{
    return data->largest_scale > 0 ? data->largest_scale : 1;
}

double und_compute_negligible_noise_level(const und_dynamics *dynamics)
{
    const und_data *data = dynamics->data;
    const double min_std_ratio = 20; /* adds 0.25% to a variance */
    const double constant_threshold = 1e-12 * get_largest_scale(data);
    double level = get_largest_scale(data) / negligible_ratio;
    for (size_t i = 0; !data->image.channels && i < data->dim; i++)
        if (sqrt(data->variance[i]) > constant_threshold)
            level = fmin(level, sqrt(data->variance[i]) / min_std_ratio);
    if (dynamics->model && dynamics->model->is_exact && data->read && !data->draw &&
        !data->image.channels)
        level =
            fmin(level, und_data_find_min_value_spacing(data, constant_threshold) / min_std_ratio);
    return level;
}

double und_compute_dominant_noise_level(const und_data *data)
{
    return get_largest_scale(data) * negligible_ratio;
}

und_grid_options und_get_default_grid_options(const und_dynamics *dynamics)
{
    const und_process *process = dynamics->process;
    double smallest =
        dynamics->model ? dynamics->model->smallest_scale : dynamics->data->smallest_scale;
    double largest = get_largest_scale(dynamics->data);
    if (smallest == 0)
        smallest = und_compute_negligible_noise_level(dynamics);
    /* A process that shrinks the signal does so around the noise level 1, whatever the data. */
    if (und_process_at(process, process->t_max).alpha < 1)
        return (und_grid_options){.smallest_scale = fmin(smallest, 1),
                                  .largest_scale = fmax(largest, 1)};
    return (und_grid_options){.smallest_scale = smallest, .largest_scale = largest};
}
