/* The parameters of the stages that evaluate examples. */
#include "app/stages/stage.h"

const und_param und_example_params[] = {
    {.key = "examples",
     .type = UND_COUNT,
     .offset = offsetof(und_sampler_settings, particles),
     .bounds = UND_POSITIVE,
     .max = UND_MAX_PARTICLES,
     .help = "number of examples to evaluate; by default all rows of a finite dataset, otherwise "
             "10000, or 64 for images"},
    {.key = "start",
     .type = UND_COMPONENT,
     .kind = UND_DATA,
     .offset = offsetof(und_sampler_settings, start),
     .help = "the examples to evaluate; by default the held-out split of the data"},
    {},
};
