/* Describes the files that a stage's data was read from, for `check`, the summary and the result.
 */
#ifndef UND_STAGES_DATA_DESCRIPTION_H
#define UND_STAGES_DATA_DESCRIPTION_H

#include "app/results/output_spec.h"
#include <undiffuse/data.h>

/* Adds the attributes `data_summary`, if the data has rows from files, and `class_names`, a JSON
 * array indexed by label, if it has named classes. */
void und_add_data_attributes(und_outputs *outputs, const und_data *data);

#endif
