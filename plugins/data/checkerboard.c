/* Uniform on the eight dark cells of a four-by-four board on [-4, 4]^2, of which [0, 2]^2 is one.
 */
#include <undiffuse/lattice.h>
#include <undiffuse/plugin.h>

#include <math.h>

enum { DIM = 2, CELLS_PER_SIDE = 4 };
static constexpr double cell_side = 2;

static const und_span board[DIM] = {{-4, 4}, {-4, 4}};
static const double mean[DIM] = {0, 0};
static const double variance[DIM] = {16.0 / 3, 16.0 / 3};
static const double covariance[DIM * DIM] = {16.0 / 3, 1, 1, 16.0 / 3};

static void draw_checkerboard(const void *, und_tile *tile, double *x)
{
    const size_t width = tile->width;
    und_uniforms(&tile->noise, UND_DRAW_DATA, DIM, width, x);
    for (size_t lane = 0; lane < width; lane++) {
        /* Coordinates are in cells from the corner. Each column is dark in every other row. */
        double cell_x = CELLS_PER_SIDE * x[lane];
        double dark_cell_y = CELLS_PER_SIDE / 2.0 * x[width + lane];
        double cell_y = dark_cell_y + floor(dark_cell_y) + fmod(floor(cell_x), 2);
        x[lane] = cell_side * (cell_x - CELLS_PER_SIDE / 2.0);
        x[width + lane] = cell_side * (cell_y - CELLS_PER_SIDE / 2.0);
    }
}

static void compute_checkerboard_log_density(const void *, const und_tile *tile, const double *x,
                                             double *out)
{
    const double log_density = -log(CELLS_PER_SIDE * CELLS_PER_SIDE / 2.0 * cell_side * cell_side);
    for (size_t lane = 0; lane < tile->width; lane++) {
        double column = floor(x[lane] / cell_side + CELLS_PER_SIDE / 2.0);
        double row = floor(x[tile->width + lane] / cell_side + CELLS_PER_SIDE / 2.0);
        bool on_board = column >= 0 && column < CELLS_PER_SIDE && row >= 0 && row < CELLS_PER_SIDE;
        out[lane] = on_board && fmod(column + row, 2) == 0 ? log_density : -INFINITY;
    }
}

static bool create_checkerboard(void *, const und_setup *, und_data *data)
{
    data->dim = DIM;
    data->draw = draw_checkerboard;
    data->log_density = compute_checkerboard_log_density;
    data->support = board;
    data->mean = mean;
    data->variance = variance;
    data->covariance = covariance;
    data->largest_scale = sqrt(covariance[0] + covariance[1]); /* along the diagonal */
    return true;
}

const und_plugin undiffuse_plugin = {
    .abi_version = UND_ABI_VERSION,
    .kind = UND_DATA,
    .name = "checkerboard",
    .summary = "uniform on the dark cells of a four-by-four board",
    .create.data = create_checkerboard,
};
