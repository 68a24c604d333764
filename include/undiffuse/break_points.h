/* Times that a solver must not step across. */
#ifndef UNDIFFUSE_BREAK_POINTS_H
#define UNDIFFUSE_BREAK_POINTS_H

#include <stddef.h>
#include <undiffuse/export.h>

/* Between consecutive break points a function of time is smooth, and so close to a quartic that a
 * few samples show all of its variation. A jump or kink lies between two break points that are
 * about 3e-11 t_max apart, so that the intervals on both sides end at their own one-sided limit. */
typedef struct und_break_points {
    size_t count;
    const double *times; /* increasing, and strictly between 0 and t_max */
} und_break_points;

/* Returns the first break point after `from` in the direction of `to`, or `to` if that is nearer.
 */
UND_API double und_find_next_break_point(und_break_points points, double from, double to);

#endif
