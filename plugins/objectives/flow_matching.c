/* Conditional flow matching (Lipman et al. 2023): the mean squared error of the velocity against
 * alpha' x + sigma' z, at uniform times. That error is alpha' - alpha sigma' / sigma times the
 * denoiser's. */
#include "objectives/common/denoising_loss.h"
#include "objectives/common/noise_pairing.h"

#include <undiffuse/plugin.h>

#include <math.h>

typedef struct flow_matching {
    int noise;
} flow_matching;

static bool prepare_flow_matching(void *, const und_setup *setup, und_objective *objective)
{
    denoising_loss *self = create_denoising_loss(setup, objective);
    for (training_time *time = self->times; time < self->times + self->count; time++) {
        const und_instant *at = &time->at;
        double factor =
            at->alpha_rate - at->alpha * at->variance_rate / (2 * at->sigma * at->sigma);
        time->weight = pow(factor, 2) / setup->data->dim;
    }
    objective->long_name = "flow-matching loss";
    return true;
}

static bool create_flow_matching(void *fields, const und_setup *setup, und_objective *objective)
{
    flow_matching *self = fields;
    if (!und_is_linear_sde(setup->process))
        return und_refuse(setup, nullptr,
                          "objective flow_matching needs a linear process in continuous time, such "
                          "as flow or vp; change `process`, or remove `objective`");
    objective->output_kind = UND_DENOISER_OUTPUT;
    objective->prepare = prepare_flow_matching;
    return resolve_noise_pairing(&self->noise, setup, objective);
}

static const und_param flow_matching_params[] = {
    {.key = "noise",
     .type = UND_INCLUDE,
     .offset = offsetof(flow_matching, noise),
     .table = noise_pairing_params},
    {},
};

const und_plugin undiffuse_plugin = {
    .abi_version = UND_ABI_VERSION,
    .kind = UND_OBJECTIVE,
    .name = "flow_matching",
    .summary = "the squared error of the velocity (Lipman et al. 2023)",
    .params = flow_matching_params,
    .size = sizeof(flow_matching),
    .create.objective = create_flow_matching,
};
