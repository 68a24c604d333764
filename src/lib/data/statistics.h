/* The statistics that the host computes for every data plugin. */
#ifndef UND_DATA_STATISTICS_H
#define UND_DATA_STATISTICS_H

#include "lib/core/private_export.h"
#include <undiffuse/data.h>

/* Computes the moments and length scales that the plugin left unset. */
UND_PRIVATE_API void und_data_compute_statistics(und_data *data, und_arena *arena);

#endif
