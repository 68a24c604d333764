#include "app/runner/result_reuse.h"

#include "app/results/dataset_writer.h"
#include "app/results/reader_state.h"
#include "app/results/sweep_layout.h"

#include <math.h>
#include <string.h>

typedef struct point_copier {
    const und_result_reader *reader;
    const char *source_path;
    const und_group_info *stage_group, *point_group; /* point_group may be nullptr */
    size_t point;
    und_stage *stage;
    und_result stored; /* the dataset or group that was read last */
} point_copier;

static bool has_member(const und_group_info *group, const char *name)
{
    return group && (und_group_find_dataset(group, name) || und_group_has_child(group, name));
}

static bool write_missing(und_output *output, const und_setup *setup)
{
    double *values = und_take(setup->arena, output->count, sizeof *values);
    und_fill(output->count, output->dtype == UND_INT64 ? 0 : NAN, values);
    return und_output_write(output, values, setup->error);
}

/* An output named GROUP/MEMBER is read with the rest of its group. */
static bool copy_output(point_copier *self, und_output *output)
{
    if (output->dtype == UND_STRING) /* it is derived from another output */
        return true;
    und_stage *stage = self->stage;
    const und_setup *setup = &stage->setup;
    const char *slash = strchr(output->name, '/');
    const char *name =
        und_format(setup->arena, "%.*s", (int)strcspn(output->name, "/"), output->name);
    if (!has_member(self->stage_group, name) && !has_member(self->point_group, name))
        return write_missing(output, setup);
    const bool is_read = self->stored.name && strcmp(self->stored.name, name) == 0;
    if (!is_read && !und_result_reader_read_output(self->reader, stage->name, self->point, name,
                                                   setup->arena, &self->stored, setup->error))
        return false;
    if (slash && !self->stored.member_count && stage->type->convert_output)
        return is_read || stage->type->convert_output(stage->self, stage, &self->stored);

    const und_result *stored =
        slash ? und_result_find_member(&self->stored, slash + 1) : &self->stored;
    if (!stored || !stored->values || stored->rank != output->rank ||
        memcmp(stored->shape, output->shape, output->rank * sizeof(size_t)) != 0)
        return und_fail(setup->error, UND_BAD_INPUT,
                        "output \"%s\" of stage \"%s\" in %s does not have the shape that this "
                        "version writes; resume with the version that wrote it, or run without "
                        "--resume to start over",
                        output->name, stage->name, self->source_path);
    return und_output_write(output, stored->values, setup->error);
}

static bool copy_point(point_copier self, und_result_writer *writer)
{
    const und_setup *setup = &self.stage->setup;
    und_outputs *outputs = self.stage->outputs;
    const char *name = und_format(setup->arena, UND_POINT_PREFIX "%zu", self.point);
    if (und_group_has_child(self.stage_group, name)) {
        const char *path = und_format(setup->arena, "%s/%s", self.stage->name, name);
        self.point_group =
            und_result_reader_read_group(self.reader, path, setup->arena, setup->error);
        if (!self.point_group)
            return false;
    }
    bool ok = und_result_writer_begin_point(writer, self.point, outputs, setup->error);
    for (size_t i = 0; ok && i < outputs->output_count; i++)
        ok = copy_output(&self, outputs->outputs[i]);
    return ok && und_result_writer_end_point(writer, setup->error);
}

static bool copy_by_name(const und_planner *planner, const und_stage_spec *stage_spec,
                         const char *source_path, size_t point_count, und_arena *arena,
                         und_error *error)
{
    point_copier self = {.source_path = source_path};
    if (planner->writer) {
        und_result_reader *reader = und_result_reader_open(source_path, arena, error);
        if (!reader)
            return false;
        reader->group_cache =
            und_copy(arena, &(und_group_cache){.arena = arena}, 1, sizeof(und_group_cache));
        self.reader = reader;
        self.stage_group = und_result_reader_read_group(reader, stage_spec->name, arena, error);
        if (!self.stage_group)
            return false;
    }
    bool ok = true;
    for (; ok && self.point < point_count; self.point++) {
        und_arena *plan_arena = und_arena_new();
        und_execution_context execution = {};
        und_stage_plan *plan =
            und_planner_plan_point(planner, stage_spec, self.point, &execution, plan_arena, error);
        self.stage = plan ? &plan->stage : nullptr;
        ok = plan && (!planner->writer || copy_point(self, planner->writer));
        und_arena_free(plan_arena);
    }
    return ok;
}

bool und_reuse_results(const und_planner *planner, const und_stage_spec *stage_spec,
                       const char *source_path, und_stage_extents extents, size_t point_count,
                       bool *is_same_layout, und_error *error)
{
    *is_same_layout = false;
    if (planner->writer &&
        !und_result_writer_copy_extents(planner->writer, stage_spec->name, source_path, extents,
                                        is_same_layout, error))
        return false;
    und_communicator_broadcast(planner->communicator, is_same_layout, sizeof *is_same_layout);
    if (*is_same_layout || point_count == 0)
        return true;
    und_arena *arena = und_arena_new();
    bool ok = copy_by_name(planner, stage_spec, source_path, point_count, arena, error);
    und_arena_free(arena);
    return ok;
}
