/* The axes and units of a result's datasets. */
#ifndef UNDIFFUSE_AXIS_H
#define UNDIFFUSE_AXIS_H

#include <stddef.h>

/* The units of quantities in the data's original units. */
#define UND_DATA_UNITS "data"

/* Coordinates are `values`, or else `labels`, or else consecutive integers from `first`. */
typedef struct und_axis {
    const char *name, *units, *long_name;
    size_t length, first;
    const double *values;
    const char *const *labels;
    bool is_implicit; /* a netCDF dimension without a variable: no coordinates are stored */
} und_axis;

#endif
