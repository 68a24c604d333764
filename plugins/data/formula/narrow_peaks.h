/* Detects peaks of a formula's density that lie between the nodes of its quadrature. */
#ifndef UND_DATA_FORMULA_NARROW_PEAKS_H
#define UND_DATA_FORMULA_NARROW_PEAKS_H

#include <undiffuse/formula.h>
#include <undiffuse/lattice.h>

/* Rejects a density with significant mass in a peak inside `box` that `lattice` does not contain
 * and resolve. log_integral is the logarithm of the quadrature's result. */
bool und_check_narrow_peaks(const und_formula *log_density, const und_span *box,
                            const und_lattice *lattice, double log_integral,
                            const und_setup *setup);

#endif
