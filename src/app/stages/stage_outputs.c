/* Declares and writes the axes and estimates that several stage types share. */
#include "app/stages/stage.h"

#include <math.h>

void und_stage_add_dim_axis(und_stage *stage)
{
    const und_data *data = stage->setup.data;
    und_add_axis(stage->outputs, (und_axis){.name = "dim",
                                            .units = "1",
                                            .long_name = "coordinate",
                                            .length = data->dim,
                                            .labels = data->names});
}

und_estimate_outputs und_stage_add_summary_estimate(und_stage *stage, const char *name,
                                                    const char *units, const char *long_name,
                                                    bool has_exact)
{
    und_output output = {.name = name, .units = units, .long_name = long_name, .headline = true};
    return und_add_estimate(stage->outputs, output, has_exact);
}

void und_stage_add_index_axis(und_stage *stage, const char *name, size_t length,
                              const char *long_name)
{
    und_add_axis(stage->outputs,
                 (und_axis){.name = name, .units = "1", .long_name = long_name, .length = length});
}

void und_stage_add_state_axes(und_stage *stage, und_output *output)
{
    const char **axis = output->axes;
    while (*axis)
        axis++;
    const und_image_shape *image = &stage->setup.data->image;
    if (!image->channels) {
        und_stage_add_dim_axis(stage);
        *axis = "dim";
        return;
    }
    und_stage_add_index_axis(stage, axis[0] = "channel", image->channels, "color channel");
    und_stage_add_index_axis(stage, axis[1] = "row", image->rows, "pixel row, from the top");
    und_stage_add_index_axis(stage, axis[2] = "column", image->columns,
                             "pixel column, from the left");
}

bool und_stage_write_estimates(und_stage *stage, und_estimate_outputs outputs,
                               const und_estimate *estimates, const double *exact)
{
    size_t count = outputs.value->count;
    double *values = und_take(stage->setup.arena, count, sizeof *values);
    double *se = und_take(stage->setup.arena, count, sizeof *se);
    for (size_t i = 0; i < count; i++) {
        values[i] = estimates[i].value;
        se[i] = estimates[i].se;
    }
    return und_write_estimate(outputs, values, se, exact, stage->setup.error);
}

bool und_stage_write_moments(und_stage *stage, und_estimate_outputs outputs,
                             und_estimate (*compute_estimate)(const und_moments *),
                             const und_moments *moments, const double *exact)
{
    size_t count = outputs.value->count;
    und_estimate *estimates = und_take(stage->setup.arena, count, sizeof *estimates);
    for (size_t i = 0; i < count; i++) {
        estimates[i] = compute_estimate(&moments[i]);
        if (moments[i].sums[0] > 0 &&
            !(isfinite(estimates[i].value) && isfinite(moments[i].sums[4])))
            return und_fail(stage->setup.error, UND_FAILED,
                            "%s or its standard error is not finite (the estimate is %g); increase "
                            "or omit `steps`, or correct the process or model",
                            outputs.value->name, estimates[i].value);
    }
    return und_stage_write_estimates(stage, outputs, estimates, exact);
}
