/* The dead leaves model (Matheron 1968; Lee, Mumford and Huang 2001): discs of uniform gray occlude
 * one another, and a radius density of r^-3 makes the image statistics scale-invariant. */
#include <undiffuse/plugin.h>

#include <math.h>

enum { CENTER_X, CENTER_Y, RADIUS, GRAY, REGION, UNIFORMS_PER_DISC };
enum { DISCS_PER_DRAW = 256, MAX_SIDE = 2048 };
enum { DRAW_DISCS = UND_DRAW_DATA, DRAW_PIXELS };

/* The center of a disc that can intersect the image lies inside it, along its sides or at its
 * corners. The areas of these regions grow as r^0, r^1 and r^2. */
enum { REGION_INSIDE, REGION_SIDES, REGION_CORNERS, REGION_COUNT };

static constexpr double min_allowed_radius = 0.5; /* smaller discs would mostly miss the pixels */

typedef struct dead_leaves {
    size_t side;
    double radius_min, radius_max, noise;
    double region_probabilities[REGION_COUNT]; /* sum to 1 */
} dead_leaves;

/* Samples r^-3 weighted by the area of centers from which a disc can intersect the image. This
 * wastes no draws on distant discs, and keeps the statistics stationary up to the edges. */
static double sample_radius(const dead_leaves *self, const double *u)
{
    const double low = self->radius_min;
    const double high = self->radius_max;
    if (u[REGION] < self->region_probabilities[REGION_INSIDE])
        return 1 / sqrt((1 - u[RADIUS]) / (low * low) + u[RADIUS] / (high * high));
    if (u[REGION] <
        self->region_probabilities[REGION_INSIDE] + self->region_probabilities[REGION_SIDES])
        return 1 / ((1 - u[RADIUS]) / low + u[RADIUS] / high);
    return low * pow(high / low, u[RADIUS]);
}

/* Paints only uncovered (NaN) pixels, and returns their number. */
static size_t paint_disc(const dead_leaves *self, const double *u, double *image)
{
    const double last_index = (double)self->side - 1;
    double radius = sample_radius(self, u);
    double x = u[CENTER_X] * (last_index + 2 * radius) - radius;
    double y = u[CENTER_Y] * (last_index + 2 * radius) - radius;
    double gray = 2 * u[GRAY] - 1;

    size_t covered_count = 0;
    const size_t bottom = (size_t)fmin(last_index, y + radius);
    const size_t right = (size_t)fmin(last_index, x + radius);
    const size_t left = (size_t)ceil(fmax(0, x - radius));
    for (size_t row = (size_t)ceil(fmax(0, y - radius)); row <= bottom; row++) {
        double max_dx_squared = radius * radius - ((double)row - y) * ((double)row - y);
        double *pixels = image + row * self->side;
        for (size_t column = left; column <= right; column++) {
            double dx = (double)column - x;
            bool is_visible = isnan(pixels[column]) & (dx * dx <= max_dx_squared);
            pixels[column] = is_visible ? gray : pixels[column];
            covered_count += is_visible;
        }
    }
    return covered_count;
}

/* Paints front to back until every pixel is covered, which samples the stationary distribution
 * exactly. */
static void paint_image(const dead_leaves *self, und_noise noise, double *image)
{
    size_t uncovered_count = self->side * self->side;
    und_fill(uncovered_count, NAN, image);
    while (uncovered_count) {
        double u[DISCS_PER_DRAW][UNIFORMS_PER_DISC];
        und_particle_uniforms(&noise, DRAW_DISCS, sizeof u / sizeof **u, *u);
        noise.key.words[3]++; /* another stream for the next discs */
        for (size_t disc = 0; disc < DISCS_PER_DRAW && uncovered_count; disc++)
            uncovered_count -= paint_disc(self, u[disc], image);
    }
}

static void draw_dead_leaves(const void *fields, und_tile *tile, double *x)
{
    const dead_leaves *self = fields;
    const size_t dim = self->side * self->side;
    const size_t width = tile->width;
    double *image = und_take(tile->scratch, dim, sizeof *image);
    und_normals(&tile->noise, DRAW_PIXELS, dim, width, x);
    und_noise noise = tile->noise;
    for (size_t lane = 0; lane < width; lane++, noise.particle++) {
        paint_image(self, noise, image);
        for (size_t i = 0; i < dim; i++)
            x[i * width + lane] = image[i] + self->noise * x[i * width + lane];
    }
}

/* The integrals of (span + 2 r)^2 r^-3, term by term. */
static void compute_region_probabilities(dead_leaves *self)
{
    const double span = (double)self->side - 1;
    const double low = self->radius_min;
    const double high = self->radius_max;
    double *region_probabilities = self->region_probabilities;
    region_probabilities[REGION_INSIDE] = span * span * (1 / (low * low) - 1 / (high * high)) / 2;
    region_probabilities[REGION_SIDES] = 4 * span * (1 / low - 1 / high);
    region_probabilities[REGION_CORNERS] = 4 * log(high / low);
    und_scale(REGION_COUNT,
              1 / (region_probabilities[REGION_INSIDE] + region_probabilities[REGION_SIDES] +
                   region_probabilities[REGION_CORNERS]),
              region_probabilities, region_probabilities);
}

static bool create_dead_leaves(void *fields, const und_setup *setup, und_data *data)
{
    dead_leaves *self = fields;
    if (isnan(self->radius_max))
        self->radius_max = fmax((double)self->side, 2 * self->radius_min);
    if (self->radius_min < min_allowed_radius || self->radius_min >= self->radius_max)
        return und_refuse(setup, "radius_min",
                          "radius_min (%g) must be at least %g and less than radius_max (%g)",
                          self->radius_min, min_allowed_radius, self->radius_max);
    compute_region_probabilities(self);

    data->dim = self->side * self->side;
    data->image = (und_image_shape){.channels = 1, .rows = self->side, .columns = self->side};
    data->draw = draw_dead_leaves;
    const double gray_variance = 1.0 / 3;
    double *variance = und_take(setup->arena, data->dim, sizeof *variance);
    und_fill(data->dim, gray_variance + self->noise * self->noise, variance);
    data->mean = und_alloc(setup->arena, data->dim, sizeof(double));
    data->variance = variance;
    data->smallest_scale = self->noise;

    /* No eigenvalue exceeds a row sum of the covariance, which is gray_variance times the expected
     * visible area of the disc at a pixel. That is less than the disc's full area, and its radius
     * has density 1/r. */
    double mean_square_radius = (pow(self->radius_max, 2) - pow(self->radius_min, 2)) /
                                (2 * log(self->radius_max / self->radius_min));
    data->largest_scale =
        sqrt(variance[0] * fmin((double)data->dim, 1 + M_PI * mean_square_radius));
    return true;
}

static const und_param dead_leaves_params[] = {
    {.key = "side",
     .type = UND_COUNT,
     .offset = offsetof(dead_leaves, side),
     .fallback = "32",
     .bounds = UND_POSITIVE,
     .max = MAX_SIDE,
     .help = "the height and width in pixels"},
    {.key = "radius_min",
     .type = UND_REAL,
     .offset = offsetof(dead_leaves, radius_min),
     .fallback = "2",
     .bounds = UND_POSITIVE,
     .max = UND_MAX_DIM,
     .help = "the smallest radius in pixels"},
    {.key = "radius_max",
     .type = UND_REAL,
     .offset = offsetof(dead_leaves, radius_max),
     .bounds = UND_POSITIVE,
     .max = UND_MAX_DIM,
     .help = "the largest radius in pixels; the side by default"},
    {.key = "noise",
     .type = UND_REAL,
     .offset = offsetof(dead_leaves, noise),
     .fallback = "0.02",
     .bounds = UND_NON_NEGATIVE,
     .help = "the standard deviation added to each pixel; gray levels are in [-1, 1]"},
    {},
};

const und_plugin undiffuse_plugin = {
    .abi_version = UND_ABI_VERSION,
    .kind = UND_DATA,
    .name = "dead_leaves",
    .summary = "scale-invariant grayscale images of overlapping discs",
    .params = dead_leaves_params,
    .size = sizeof(dead_leaves),
    .create.data = create_dead_leaves,
};
