#include <undiffuse/mesh.h>

#include <math.h>

void und_mesh_set_axis(und_mesh *mesh, size_t axis, const double *edges, size_t cell_count,
                       und_arena *arena)
{
    double *centers = und_take(arena, cell_count, sizeof *centers);
    for (size_t i = 0; i < cell_count; i++)
        centers[i] = (edges[i] + edges[i + 1]) / 2;
    mesh->shape.cells[axis] = cell_count;
    mesh->shape.box[axis] = (und_span){edges[0], edges[cell_count]};
    mesh->edges[axis] = und_copy(arena, edges, cell_count + 1, sizeof *edges);
    mesh->centers[axis] = centers;
}

und_mesh und_mesh_copy(const und_mesh *mesh, und_arena *arena)
{
    und_mesh copy = {.shape.dim = mesh->shape.dim};
    for (size_t axis = 0; axis < mesh->shape.dim; axis++)
        und_mesh_set_axis(&copy, axis, mesh->edges[axis], mesh->shape.cells[axis], arena);
    return copy;
}

void und_mesh_compute_volumes(const und_mesh *mesh, double *volumes)
{
    size_t index[UND_LATTICE_MAX_DIM] = {};
    for (size_t node = 0, node_count = und_lattice_nodes(&mesh->shape); node < node_count; node++) {
        volumes[node] = 1;
        for (size_t axis = 0; axis < mesh->shape.dim; axis++)
            volumes[node] *= mesh->edges[axis][index[axis] + 1] - mesh->edges[axis][index[axis]];
        und_lattice_next(&mesh->shape, index);
    }
}

UND_VECTORISED void und_mesh_differentiate(const und_mesh *mesh, size_t axis, const double *field,
                                           double *derivative)
{
    const size_t cells = mesh->shape.cells[axis];
    const size_t stride = und_lattice_stride(&mesh->shape, axis);
    const size_t node_count = und_lattice_nodes(&mesh->shape);
    const double *centers = mesh->centers[axis];
    for (size_t i = 0; i < cells; i++) {
        const size_t below = i > 0 ? stride : 0;
        const size_t above = i + 1 < cells ? stride : 0;
        const double lower_gap = below ? centers[i] - centers[i - 1] : 0;
        const double upper_gap = above ? centers[i + 1] - centers[i] : 0;
        const double span = lower_gap + upper_gap;
        const double lower_weight = (below && above ? upper_gap / lower_gap : 1) / span;
        const double upper_weight = (below && above ? lower_gap / upper_gap : 1) / span;
        for (size_t first = i * stride; first < node_count; first += cells * stride)
            for (size_t node = first; node < first + stride; node++)
                derivative[node] = lower_weight * (field[node] - field[node - below]) +
                                   upper_weight * (field[node + above] - field[node]);
    }
}

void und_mesh_interpolate(const und_mesh *mesh, const double *fields, size_t row_count,
                          const double *x, double weight, double *values, double *slopes)
{
    const size_t dim = mesh->shape.dim;
    size_t lower[UND_LATTICE_MAX_DIM] = {};
    double fraction[UND_LATTICE_MAX_DIM] = {};
    double rate[UND_LATTICE_MAX_DIM] = {}; /* of `fraction` with respect to x */
    size_t node_count = 1;
    for (size_t axis = 0; axis < dim; axis++) {
        const double *centers = mesh->centers[axis];
        size_t first = 0;
        for (size_t count = mesh->shape.cells[axis] - 1; count > 1; count -= count / 2)
            first += centers[first + count / 2] <= x[axis] ? count / 2 : 0;
        const double inverse_gap = 1 / (centers[first + 1] - centers[first]);
        const double position = (x[axis] - centers[first]) * inverse_gap;
        lower[axis] = first;
        fraction[axis] = position < 0 ? 0 : position > 1 ? 1 : position;
        rate[axis] = fraction[axis] == position ? inverse_gap : 0;
        node_count *= mesh->shape.cells[axis];
    }
    for (unsigned corner = 0; corner < 1U << dim; corner++) {
        size_t node = 0;
        double factors[UND_LATTICE_MAX_DIM] = {1, 1, 1};
        for (size_t axis = 0; axis < dim; axis++) {
            node = node * mesh->shape.cells[axis] + lower[axis] + (corner >> axis & 1);
            factors[axis] = corner >> axis & 1 ? fraction[axis] : 1 - fraction[axis];
        }
        for (size_t row = 0; row < row_count; row++) {
            const double value = weight * fields[row * node_count + node];
            values[row] += value * factors[0] * factors[1] * factors[2];
            for (size_t axis = 0; slopes && axis < dim; axis++)
                slopes[row * dim + axis] += (corner >> axis & 1 ? value : -value) * rate[axis] *
                                            factors[(axis + 1) % UND_LATTICE_MAX_DIM] *
                                            factors[(axis + 2) % UND_LATTICE_MAX_DIM];
        }
    }
}
