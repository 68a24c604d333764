/* Which coordinates a formula reads. */
#ifndef UND_FORMULA_VARIABLE_USE_H
#define UND_FORMULA_VARIABLE_USE_H

#include "lib/core/private_export.h"

#include <undiffuse/formula.h>

/* Whether an output depends on any of the `count` coordinates from the zero-based index `first`. */
UND_PRIVATE_API bool und_formula_uses_coordinates(const und_formula *formula, size_t first,
                                                  size_t count);

#endif
