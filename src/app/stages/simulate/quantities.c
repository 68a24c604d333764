/* How a recorder supplies the per-particle values whose bias is estimated and controlled. */
#include "app/stages/simulate/recorder.h"

#include <string.h>

size_t und_recorder_add_quantity(const und_recorder_context *context, und_quantity quantity)
{
    /* The crossings within a step limit the order of every estimate. */
    if (context->stopping)
        quantity.order = context->sampler->dynamics.stochasticity > 0 ? 1 : 2;
    return context->quantities
               ? und_quantity_list_add(context->quantities, quantity, context->stage->setup.arena)
               : 0;
}

void und_step_record_set_quantity(const und_step_record *step_record, size_t first_row,
                                  size_t row_count, const double *values)
{
    const size_t width = step_record->tile_context->tile.width;
    if (step_record->quantities)
        memcpy(step_record->quantities + first_row * width, values,
               row_count * width * sizeof *values);
}
