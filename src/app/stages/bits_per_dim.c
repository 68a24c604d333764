#include "app/stages/bits_per_dim.h"

#include <math.h>

und_estimate und_compute_bits_per_dim(und_estimate log_density, size_t dim, double quantum)
{
    return (und_estimate){-(log_density.value / (double)dim + log(quantum)) / M_LN2,
                          log_density.se / (double)dim / M_LN2};
}
