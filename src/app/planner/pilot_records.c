#include "app/planner/pilot_records.h"

struct und_pilot_records {
    und_arena *arena;
    und_pilot_record **stages; /* [stage][point] */
};

und_pilot_records *und_pilot_records_new(const und_experiment *experiment, und_arena *arena)
{
    und_pilot_records *records = und_alloc(arena, 1, sizeof *records);
    records->arena = und_arena_within(arena);
    records->stages = und_alloc(arena, experiment->stage_count, sizeof(und_pilot_record *));
    return records;
}

und_pilot_record *und_pilot_records_get(und_pilot_records *records,
                                        const und_stage_spec *stage_spec, size_t point)
{
    und_pilot_record **points = &records->stages[stage_spec->index];
    if (!*points)
        *points = und_alloc(records->arena, stage_spec->sweep.point_count, sizeof **points);
    (*points)[point].arena = records->arena;
    return &(*points)[point];
}
