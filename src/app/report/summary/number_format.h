/* Formatting of estimates to the precision that their standard errors justify. */
#ifndef UND_REPORT_SUMMARY_NUMBER_FORMAT_H
#define UND_REPORT_SUMMARY_NUMBER_FORMAT_H

#include <undiffuse/memory.h>

#define UND_PLUS_MINUS " \u00B1 "

/* Returns 0 if `value` is the rounding error of a difference of numbers near 1, such as 2^-53, and
 * otherwise `value`. Such an error has few significant bits, unlike a quantity in small units. */
double und_remove_cancellation_error(double value);

/* Formats "2.0012 ± 0.0020": `se` to two significant digits, and `value` to the same decimal place.
 * Formats only `value` if `se` is zero or NAN. */
const char *und_format_estimate(und_arena *arena, double value, double se);

/* Formats only `value`, rounded as for a standard error of `se`. */
const char *und_format_rounded_value(und_arena *arena, double value, double se);

/* Formats an exact value with enough digits to compare it with an estimate of standard error `se`.
 */
const char *und_format_exact_value(und_arena *arena, double value, double se);

#endif
