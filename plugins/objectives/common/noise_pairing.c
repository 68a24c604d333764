#include "objectives/common/noise_pairing.h"

enum { INDEPENDENT, ANTITHETIC };

const und_param noise_pairing_params[] = {
    {.key = "noise",
     .type = UND_CHOICE,
     .choices = (const char *const[]){"independent", "antithetic", nullptr},
     .help = "antithetic uses each example twice, with opposite Gaussian noise; it is the default "
             "except for images and bits"},
    {},
};

bool resolve_noise_pairing(int *pairing, const und_setup *setup, und_objective *objective)
{
    const bool is_gaussian = und_has_gaussian_marginals(setup->process);
    if (*pairing == UND_NO_CHOICE)
        *pairing = is_gaussian && !setup->data->image.channels ? ANTITHETIC : INDEPENDENT;
    objective->is_antithetic = *pairing == ANTITHETIC;
    return is_gaussian || !objective->is_antithetic ||
           und_refuse(setup, "noise",
                      "noise = antithetic requires a process with Gaussian noise; remove `noise` "
                      "or use independent");
}
