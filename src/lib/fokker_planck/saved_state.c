/* The state of time stepping as one array of doubles: a header, then fields whose sizes the header
 * gives. */
#include "lib/fokker_planck/solver.h"

#include <math.h>
#include <string.h>

enum { MAX_FIELD_COUNT = 5, MAX_AXIS_CELLS = 1 << 24 };

typedef struct saved_header {
    double uses_mesh, t, h, step_count, max_speed, drift_time;
    struct {
        und_span box, outline_box;
        double cells, detail;
    } axes[UND_LATTICE_MAX_DIM];
} saved_header;

enum { HEADER_LENGTH = sizeof(saved_header) / sizeof(double) };

typedef struct field_list {
    size_t count, total_length;
    double *values[MAX_FIELD_COUNT];
    size_t lengths[MAX_FIELD_COUNT];
} field_list;

static void add_field(field_list *list, const double *values, size_t length)
{
    list->values[list->count] = (double *)values;
    list->lengths[list->count++] = length;
    list->total_length += length;
}

static field_list list_stepper_fields(const und_pde_stepper *stepper)
{
    const und_fourier *fourier = &stepper->fourier;
    field_list list = {};
    add_field(&list, stepper->density, fourier->node_count);
    add_field(&list, stepper->squared_speeds, fourier->node_count);
    add_field(&list, stepper->drift, fourier->lattice.dim * fourier->node_count);
    add_field(&list, stepper->modes, fourier->size);
    add_field(&list, stepper->derivatives[0], fourier->size);
    return list;
}

static field_list list_mesh_fields(const und_mesh_density *density)
{
    field_list list = {};
    add_field(&list, density->values, und_lattice_nodes(&density->mesh.shape));
    for (size_t axis = 0; axis < density->mesh.shape.dim; axis++)
        add_field(&list, density->mesh.edges[axis], density->mesh.shape.cells[axis] + 1);
    return list;
}

const double *und_fokker_planck_save(const und_fokker_planck *solver, und_arena *arena,
                                     size_t *length)
{
    const und_mesh_solver *mesh = &solver->mesh;
    const und_adaptive_solver *adaptive = &solver->adaptive;
    const und_pde_stepper *stepper = adaptive->stepper;
    *length = 0;
    if (!mesh->arena && !stepper)
        return und_alloc(arena, 1, sizeof(double));
    saved_header header = stepper ? (saved_header){.t = stepper->t,
                                                   .h = adaptive->h,
                                                   .step_count = (double)adaptive->step_count,
                                                   .max_speed = stepper->max_speed,
                                                   .drift_time = stepper->drift_time}
                                  : (saved_header){.uses_mesh = 1,
                                                   .t = mesh->t,
                                                   .h = mesh->h,
                                                   .step_count = (double)mesh->step_count};
    const und_lattice *lattice = stepper ? &stepper->fourier.lattice : &mesh->density.mesh.shape;
    for (size_t axis = 0; axis < lattice->dim; axis++) {
        header.axes[axis].box = lattice->box[axis];
        header.axes[axis].cells = (double)lattice->cells[axis];
        header.axes[axis].outline_box = adaptive->outline.box[axis];
        header.axes[axis].detail = adaptive->outline.detail[axis];
    }
    const field_list fields =
        stepper ? list_stepper_fields(stepper) : list_mesh_fields(&mesh->density);
    double *state = und_take(arena, HEADER_LENGTH + fields.total_length, sizeof *state);
    memcpy(state, &header, sizeof header);
    *length = HEADER_LENGTH;
    for (size_t i = 0; i < fields.count; *length += fields.lengths[i++])
        memcpy(state + *length, fields.values[i], fields.lengths[i] * sizeof *state);
    return state;
}

static bool restore_mesh(und_fokker_planck *solver, const saved_header *header,
                         const und_lattice *shape, double *fields, size_t length, und_arena *arena)
{
    und_mesh_density density = {.mesh.shape = *shape, .values = fields};
    if (list_mesh_fields(&density).total_length != length)
        return false;
    fields += und_lattice_nodes(shape);
    for (size_t axis = 0; axis < shape->dim; fields += shape->cells[axis++] + 1)
        und_mesh_set_axis(&density.mesh, axis, fields, shape->cells[axis], arena);
    und_mesh_solver_set_density(&solver->mesh, &density, solver->arena);
    solver->mesh.t = header->t;
    solver->mesh.h = header->h;
    solver->mesh.step_count = (size_t)header->step_count;
    return true;
}

static bool restore_stepper(und_fokker_planck *solver, const saved_header *header,
                            const und_lattice *lattice, const double *fields, size_t length)
{
    und_adaptive_solver *adaptive = &solver->adaptive;
    und_arena *arena = und_arena_new();
    und_pde_stepper *stepper =
        und_pde_stepper_new(&adaptive->problem, lattice, header->t, fields, arena);
    const field_list list = list_stepper_fields(stepper);
    if (list.total_length != length) {
        und_arena_free(arena);
        return false;
    }
    for (size_t i = 0; i < list.count; fields += list.lengths[i++])
        memcpy(list.values[i], fields, list.lengths[i] * sizeof *fields);
    stepper->max_speed = header->max_speed;
    stepper->drift_time = header->drift_time;
    und_adaptive_solver_install(adaptive, stepper, arena, solver->arena);
    adaptive->h = header->h;
    adaptive->step_count = (size_t)header->step_count;
    for (size_t axis = 0; axis < lattice->dim; axis++) {
        adaptive->outline.box[axis] = header->axes[axis].outline_box;
        adaptive->outline.detail[axis] = header->axes[axis].detail;
    }
    return true;
}

bool und_fokker_planck_restore(und_fokker_planck *solver, const void *state, size_t length)
{
    if (length <= HEADER_LENGTH)
        return length == 0;
    saved_header header;
    memcpy(&header, state, sizeof header);
    und_lattice lattice = {.dim = solver->data->dim};
    for (size_t axis = 0; axis < lattice.dim; axis++) {
        if (!(header.axes[axis].cells >= 2 && header.axes[axis].cells <= MAX_AXIS_CELLS))
            return false;
        lattice.box[axis] = header.axes[axis].box;
        lattice.cells[axis] = (size_t)header.axes[axis].cells;
    }
    length -= HEADER_LENGTH;
    if (header.uses_mesh != solver->uses_mesh || und_lattice_size(&lattice) > (double)length)
        return false;
    und_arena *arena = und_arena_new();
    double *fields = und_copy(arena, (const char *)state + sizeof header, length, sizeof *fields);
    const bool ok = solver->uses_mesh
                        ? restore_mesh(solver, &header, &lattice, fields, length, arena)
                        : restore_stepper(solver, &header, &lattice, fields, length);
    und_arena_free(arena);
    return ok;
}
