#include "models/rbf/kmeans.h"

#include <undiffuse/matrix.h>

#include <math.h>
#include <string.h>

enum { POINTS_PER_CLUSTER = 64, LLOYD_ITERATION_COUNT = 20 };

/* Each variance is increased by variance_inflation times the mean variance over all clusters, so
 * that degenerate or empty clusters have nonzero width. The increase is at least variance_floor, in
 * units of the data's variance. */
static constexpr double variance_inflation = 0.25;
static constexpr double variance_floor = 1e-4;
/* For binary data, a unit must remain active when a few bits are resampled. */
static constexpr double bit_variance_floor = 4;

typedef struct point_sample {
    size_t dim, count;
    double *x;                /* [dim][count] */
    double *squared_distance; /* [count]: to the nearest center */
    size_t *nearest_cluster;  /* [count] */
    double *scratch;          /* [count] */
} point_sample;

static point_sample draw_sample(const und_data *data, const und_network *network, size_t count,
                                const und_noise *noise, und_arena *arena)
{
    point_sample points = {
        .dim = data->dim,
        .count = count,
        .x = und_alloc(arena, data->dim * count, sizeof(double)),
        .squared_distance = und_alloc(arena, count, sizeof(double)),
        .nearest_cluster = und_alloc(arena, count, sizeof(size_t)),
        .scratch = und_alloc(arena, count, sizeof(double)),
    };
    und_tile tile = und_tile_new(arena, data->dim, count, noise->key);
    tile.noise = *noise;
    und_data_draw(data, &tile, points.x);
    for (size_t i = 0; i < data->dim; i++)
        for (double *x = points.x + i * count; x < points.x + (i + 1) * count; x++)
            *x = (*x - network->mean[i]) / network->std[i];
    return points;
}

/* Assigns to cluster_index the points that are nearer to `center` than to all earlier centers. */
UND_VECTORISED static void assign_nearer_points(point_sample *points, const double *center,
                                                size_t cluster_index)
{
    const size_t count = points->count;
    double *restrict squared_distance = memset(points->scratch, 0, count * sizeof(double));
    for (size_t i = 0; i < points->dim; i++)
        for (size_t n = 0; n < count; n++)
            squared_distance[n] += pow(points->x[i * count + n] - center[i], 2);
    for (size_t n = 0; n < count; n++)
        if (cluster_index == 0 || squared_distance[n] < points->squared_distance[n]) {
            points->squared_distance[n] = squared_distance[n];
            points->nearest_cluster[n] = cluster_index;
        }
}

static double sum_squared_distances(const point_sample *points)
{
    double total = 0;
    for (size_t n = 0; n < points->count; n++)
        total += points->squared_distance[n];
    return total;
}

/* k-means++ (Arthur and Vassilvitskii 2007): each center is sampled with probability proportional
 * to the squared distance from the nearest earlier one. */
static void seed_centers(point_sample *points, cluster *clusters, size_t cluster_count,
                         const double *uniforms)
{
    for (size_t k = 0; k < cluster_count; k++) {
        double remaining = uniforms[k] * sum_squared_distances(points);
        size_t chosen = 0;
        for (; chosen + 1 < points->count && remaining > points->squared_distance[chosen]; chosen++)
            remaining -= points->squared_distance[chosen];
        for (size_t i = 0; i < points->dim; i++)
            clusters[k].center[i] = points->x[i * points->count + chosen];
        assign_nearer_points(points, clusters[k].center, k);
    }
}

/* Moves each center to the running mean of its points, and counts them. */
static void update_centers(const point_sample *points, cluster *clusters, size_t cluster_count,
                           double *member_counts)
{
    und_fill(cluster_count, 0, member_counts);
    for (size_t n = 0; n < points->count; n++) {
        size_t k = points->nearest_cluster[n];
        member_counts[k]++;
        for (size_t i = 0; i < points->dim; i++)
            clusters[k].center[i] +=
                (points->x[i * points->count + n] - clusters[k].center[i]) / member_counts[k];
    }
}

/* Accumulates each cluster's variances, and its covariance matrix in `axes` if that is allocated.
 */
static void compute_covariances(const point_sample *points, cluster *clusters,
                                const double *member_counts, double *offset)
{
    const size_t dim = points->dim;
    for (size_t n = 0; n < points->count; n++) {
        cluster *current = &clusters[points->nearest_cluster[n]];
        const double weight = 1 / member_counts[points->nearest_cluster[n]];
        for (size_t i = 0; i < dim; i++) {
            offset[i] = points->x[i * points->count + n] - current->center[i];
            current->variances[i] += weight * offset[i] * offset[i];
        }
        for (size_t i = 0; current->axes && i < dim * dim; i++)
            current->axes[i] += weight * offset[i / dim] * offset[i % dim];
    }
}

const cluster *und_kmeans_find_clusters(const und_data *data, const und_network *network,
                                        size_t cluster_count, bool with_axes,
                                        const und_noise *noise, und_arena *arena)
{
    const size_t dim = data->dim;
    point_sample points =
        draw_sample(data, network, cluster_count * POINTS_PER_CLUSTER, noise, arena);
    cluster *clusters = und_alloc(arena, cluster_count, sizeof *clusters);
    for (size_t k = 0; k < cluster_count; k++)
        clusters[k] = (cluster){
            .center = und_alloc(arena, dim, sizeof(double)),
            .variances = und_alloc(arena, dim, sizeof(double)),
            .axes = with_axes ? und_alloc(arena, dim * dim, sizeof(double)) : nullptr,
        };
    double *uniforms = und_alloc(arena, cluster_count, sizeof *uniforms);
    und_particle_uniforms(noise, UND_DRAW_MODEL, cluster_count, uniforms);
    seed_centers(&points, clusters, cluster_count, uniforms);

    double *member_counts = und_alloc(arena, cluster_count, sizeof *member_counts);
    update_centers(&points, clusters, cluster_count, member_counts);
    for (int iteration = 0; iteration < LLOYD_ITERATION_COUNT; iteration++) {
        for (size_t k = 0; k < cluster_count; k++)
            assign_nearer_points(&points, clusters[k].center, k);
        update_centers(&points, clusters, cluster_count, member_counts);
    }

    compute_covariances(&points, clusters, member_counts, und_alloc(arena, dim, sizeof(double)));
    double min_variance = data->binary ? bit_variance_floor : variance_floor;
    double added_variance = fmax(min_variance, variance_inflation * sum_squared_distances(&points) /
                                                   points.count / dim);
    for (cluster *current = clusters; current < clusters + cluster_count; current++) {
        if (with_axes)
            und_symmetric_eigen(dim, und_copy(arena, current->axes, dim * dim, sizeof(double)),
                                current->variances, current->axes);
        for (size_t i = 0; i < dim; i++)
            current->variances[i] += added_variance;
    }
    return clusters;
}
