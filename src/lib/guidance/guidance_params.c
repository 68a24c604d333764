/* The keys that guides share. */
#include "lib/guidance/guidance.h"

enum { MAX_INNER_ITERATIONS = 1000 };

const char *const und_guidance_method_names[] = {
    "posterior", "paper", "dps", "pigdm", "mmps", "daps", "repaint", "feynman_kac", nullptr};

const und_param und_guidance_params[] = {
    {.key = "method",
     .type = UND_CHOICE,
     .offset = offsetof(und_guidance, method),
     .fallback = "posterior",
     .choices = und_guidance_method_names,
     .help = "sample the true posterior, or use a published approximation; for images without an "
             "exact method the default is mmps"},
    {.key = "candidates",
     .type = UND_COUNT,
     .offset = offsetof(und_guidance, candidates),
     .bounds = UND_POSITIVE,
     .max = UND_MAX_CANDIDATES,
     .help = "posterior, feynman_kac: the number of SMC candidates per sample; by default none "
             "where an exact method exists, else chosen by a pilot run, or 2 for images"},
    {.key = "twist",
     .type = UND_CHOICE,
     .offset = offsetof(und_guidance, twist),
     .choices = (const char *const[]){"gaussian", "replacement", nullptr},
     .help = "posterior: the estimate of r that steers the candidates; by default gaussian, unless "
             "the pilot run fails with it"},
    {.key = "ramp",
     .type = UND_FLAG,
     .offset = offsetof(und_guidance, ramp),
     .fallback = "false",
     .help = "paper: raise r to the power 1 - t / T"},
    {.key = "step_size",
     .type = UND_REAL,
     .offset = offsetof(und_guidance, step_size),
     .bounds = UND_POSITIVE,
     .help = "dps: subtract this multiple of the gradient of the residual's norm after each step; "
             "by default the likelihood's gradient is added to the score, or 1 without noise"},
    {.key = "resamplings",
     .type = UND_COUNT,
     .offset = offsetof(und_guidance, resamplings),
     .bounds = UND_POSITIVE,
     .max = MAX_INNER_ITERATIONS,
     .help = "repaint: how many times each step is taken; by default 10"},
    {.key = "iterations",
     .type = UND_COUNT,
     .offset = offsetof(und_guidance, iterations),
     .bounds = UND_POSITIVE,
     .max = MAX_INNER_ITERATIONS,
     .help = "mmps: conjugate gradient iterations, by default one per measurement and at most 4; "
             "daps: steps of the inner ODE, by default 5"},
    {},
};

bool und_guidance_check(const und_guidance *guidance, const und_setup *setup)
{
    const struct {
        const char *key, *users;
        bool is_set;
        unsigned methods;
    } keys[] = {
        {"candidates", "posterior", guidance->candidates != UND_UNSET,
         UND_SET_OF(UND_POSTERIOR) | UND_SET_OF(UND_FEYNMAN_KAC)},
        {"twist", "posterior", guidance->twist == UND_REPLACEMENT_TWIST, UND_SET_OF(UND_POSTERIOR)},
        {"ramp", "paper", guidance->ramp, UND_SET_OF(UND_PAPER)},
        {"step_size", "dps", guidance->step_size > 0, UND_SET_OF(UND_DPS)},
        {"resamplings", "repaint", guidance->resamplings && guidance->resamplings != UND_UNSET,
         UND_SET_OF(UND_REPAINT)},
        {"iterations", "mmps` or `method: daps",
         guidance->iterations && guidance->iterations != UND_UNSET,
         UND_SET_OF(UND_MMPS) | UND_SET_OF(UND_DAPS)},
    };
    for (size_t i = 0; i < sizeof keys / sizeof *keys; i++)
        if (keys[i].is_set && !(keys[i].methods & UND_SET_OF(guidance->method)))
            return und_refuse(setup, keys[i].key,
                              "%s cannot be combined with method = %s; set `method: %s`, or remove "
                              "`%s`",
                              keys[i].key, und_guidance_method_names[guidance->method],
                              keys[i].users, keys[i].key);
    return true;
}

void und_guidance_store_defaults(und_guidance *guidance, const und_guide *guide)
{
    const und_guidance_context *context = und_guide_get_guidance_context(guide);
    if (context)
        *guidance = context->guidance;
    /* An explicit `candidates` would disable the pilot and the exact methods. */
    if (guide->candidates && !guide->enter && !guide->needs_pilot &&
        !(context && context->conditional))
        guidance->candidates = guide->candidates;
}
