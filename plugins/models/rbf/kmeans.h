/* k-means clustering of the standardized data, to initialize the radial units. */
#ifndef UND_MODELS_RBF_KMEANS_H
#define UND_MODELS_RBF_KMEANS_H

#include <undiffuse/nn.h>

typedef struct cluster {
    double *center;    /* [dim] */
    double *variances; /* [dim], along the axes; inflated so that neighbors overlap */
    double *axes;      /* [dim][dim], one in each row; nullptr when they are the coordinate axes */
} cluster;

const cluster *und_kmeans_find_clusters(const und_data *data, const und_network *network,
                                        size_t cluster_count, bool with_axes,
                                        const und_noise *noise, und_arena *arena);

#endif
