/* The fraction of a sample that copies the training set: a point is memorized if its distance to
 * the nearest training example is less than 1 / `ratio` of that to the second nearest (Yoon et al.
 * 2023). */
#include <undiffuse/plugin.h>

#include <math.h>

enum { TILE_WIDTH = 32 };
/* The search is brute force, so the number of points is limited to this many multiplications. */
static constexpr double max_multiplications = 5e10;

typedef struct neighbor_search {
    double ratio;
    und_target_distribution target;
    size_t count; /* number of points to evaluate */
    und_sample points;
    bool excludes_self;       /* the points are training examples; skip self-matches */
    double *memorized_counts; /* memorized points per tile */
} neighbor_search;

/* Updates each lane's two smallest squared distances with `example`. Equal distances are treated as
 * duplicates of one example, so that a duplicate does not become the second nearest. */
UND_VECTORISED static void update_nearest_distances(size_t dim, const double *restrict example,
                                                    const double *restrict x,
                                                    double min_squared_distance,
                                                    double *restrict nearest,
                                                    double *restrict second_nearest)
{
    double squared_distances[TILE_WIDTH] = {};
    for (size_t i = 0; i < dim; i++)
        for (size_t lane = 0; lane < TILE_WIDTH; lane++)
            squared_distances[lane] +=
                (x[i * TILE_WIDTH + lane] - example[i]) * (x[i * TILE_WIDTH + lane] - example[i]);
    for (size_t lane = 0; lane < TILE_WIDTH; lane++) {
        double squared_distance = squared_distances[lane] < min_squared_distance ||
                                          squared_distances[lane] == nearest[lane]
                                      ? INFINITY
                                      : squared_distances[lane];
        double larger_distance =
            squared_distance > nearest[lane] ? squared_distance : nearest[lane];
        second_nearest[lane] =
            larger_distance < second_nearest[lane] ? larger_distance : second_nearest[lane];
        nearest[lane] = squared_distance < nearest[lane] ? squared_distance : nearest[lane];
    }
}

/* Bounds the squared distance between an example and its stored form, which differ by rounding and
 * dequantization. */
static double compute_squared_self_distance(const und_data *data)
{
    const double rounding_tolerance = 1e-10;
    double distance = data->dequantized ? data->quantum / 2 / (data->scale ? data->scale[0] : 1)
                                        : rounding_tolerance * data->largest_scale;
    return distance * distance * data->dim;
}

static void search_tile(void *context, size_t tile_index)
{
    const neighbor_search *self = context;
    const und_data *data = self->target.setup->data;
    und_arena *scratch = und_arena_new();
    double *x = und_take(scratch, data->dim * TILE_WIDTH, sizeof *x);
    double *example = und_take(scratch, data->dim, sizeof *example);
    size_t active_lane_count =
        und_sample_load_tile(self->points, tile_index * TILE_WIDTH, TILE_WIDTH, x);
    und_data_to_working_scale(data, TILE_WIDTH, x, x);
    und_scale(data->dim * TILE_WIDTH, 1 / self->target.at.alpha, x, x);

    const double squared_self_distance =
        self->excludes_self ? compute_squared_self_distance(data) : 0;
    double nearest[TILE_WIDTH];
    double second_nearest[TILE_WIDTH];
    und_fill(TILE_WIDTH, INFINITY, nearest);
    und_fill(TILE_WIDTH, INFINITY, second_nearest);
    for (size_t row = 0; row < data->count; row++) {
        data->read(data->self, row, nullptr, example);
        update_nearest_distances(data->dim, example, x, squared_self_distance, nearest,
                                 second_nearest);
    }
    self->memorized_counts[tile_index] = 0;
    for (size_t lane = 0; lane < active_lane_count; lane++)
        self->memorized_counts[tile_index] +=
            self->ratio * self->ratio * nearest[lane] < second_nearest[lane];
    und_arena_free(scratch);
}

static und_estimate compute_memorized_fraction(neighbor_search job, und_sample points)
{
    const size_t count = und_smaller(job.count, points.count);
    const size_t tile_count = und_divide_up(count, TILE_WIDTH);
    job.points = und_sample_get_slice(points, 0, count);
    und_parallel_for(tile_count, search_tile, &job);
    double memorized_total = 0;
    for (size_t tile_index = 0; tile_index < tile_count; tile_index++)
        memorized_total += job.memorized_counts[tile_index];
    return und_estimate_proportion(memorized_total, count);
}

static bool measure_memorized_fraction(const void *self, und_sample sample, und_estimate *out)
{
    *out = compute_memorized_fraction(*(const neighbor_search *)self, sample);
    return true;
}

/* Evaluates new or held-out examples if there are any, and otherwise each training example against
 * the others. */
static bool measure_memorized_floor(const void *self, size_t draw_index, und_estimate *out)
{
    neighbor_search job = *(const neighbor_search *)self;
    const und_data *data = job.target.setup->data;
    job.excludes_self = !data->draw && !data->test_count;
    job.target.at.alpha = 1;
    size_t available_count = data->draw          ? job.count
                             : job.excludes_self ? data->count
                                                 : data->test_count;
    const und_sample_request request = {
        .source = job.excludes_self ? UND_SOURCE_TRAINING_ROWS : UND_SOURCE_HELD_OUT_ROWS,
        .count = und_smaller(available_count, job.count),
        .purpose = "floor",
        .draw_index = draw_index,
    };
    *out = compute_memorized_fraction(job, job.target.draw_sample(&job.target, request));
    return true;
}

static bool create_metric(void *fields, const und_setup *setup, und_metric *metric)
{
    neighbor_search *self = fields;
    const und_data *data = setup->data;
    if (!data->count)
        return und_refuse(setup, nullptr,
                          "metric memorised_fraction needs a training set; set the data's `size`");
    if (data->count < 3)
        return und_refuse(setup, nullptr,
                          "metric memorised_fraction needs at least three training examples, but "
                          "the data has %zu",
                          data->count);
    if (self->ratio <= 1)
        return und_refuse(setup, "ratio",
                          "ratio = %g would count every point as memorized; use a value above 1",
                          self->ratio);
    self->target = *setup->target;
    self->count = (size_t)fmin(self->target.count,
                               fmax(TILE_WIDTH, max_multiplications / data->count / data->dim));
    self->memorized_counts = und_take(setup->arena, self->count / TILE_WIDTH + 1, sizeof(double));
    metric->long_name = "fraction of the sample that copies a training example";
    metric->measure = measure_memorized_fraction;
    metric->measure_floor = measure_memorized_floor;
    return true;
}

static const und_param params[] = {
    {.key = "ratio",
     .type = UND_REAL,
     .fallback = "3",
     .bounds = UND_POSITIVE,
     .offset = offsetof(neighbor_search, ratio),
     .help = "a point is memorized if its second nearest training example is more than this many "
             "times as far as its nearest"},
    {},
};

const und_plugin undiffuse_plugin = {
    .abi_version = UND_ABI_VERSION,
    .kind = UND_METRIC,
    .name = "memorised_fraction",
    .summary = "the fraction of the sample that copies a training example",
    .params = params,
    .size = sizeof(neighbor_search),
    .create.metric = create_metric,
};
