/* What the pilots of a run have chosen, so that every plan of a sweep point has the same grids and
 * only the first runs a pilot. */
#ifndef UND_PLANNER_PILOT_RECORDS_H
#define UND_PLANNER_PILOT_RECORDS_H

#include "app/experiment/experiment.h"

typedef struct und_pilot_records und_pilot_records;

und_pilot_records *und_pilot_records_new(const und_experiment *experiment, und_arena *arena);
/* The record is initially empty. */
und_pilot_record *und_pilot_records_get(und_pilot_records *records,
                                        const und_stage_spec *stage_spec, size_t point);

#endif
