/* The keys of `optimizer`, and their defaults. */
#include "app/stages/train/optimizer.h"

#include <math.h>

enum { WARMUP_DIVISOR = 20, MAX_DEFAULT_WARMUP = 1000 };

static constexpr double adam_beta1 = 0.9;
static constexpr double adam_beta2 = 0.99;
static constexpr double rmsprop_beta2 = 0.9;
static constexpr double exponential_decay_ratio = 10;

const und_param und_optimizer_params[] = {
    {.key = "type",
     .type = UND_CHOICE,
     .offset = offsetof(und_optimizer, type),
     .fallback = "adam",
     .choices = (const char *const[]){"adam", "rmsprop", "muon", nullptr},
     .help = "the method; muon orthogonalizes the updates of weight matrices, and uses adam for "
             "the other weights"},
    {.key = "learning_rate",
     .type = UND_REAL,
     .offset = offsetof(und_optimizer, learning_rate),
     .bounds = UND_POSITIVE,
     .help = "peak learning rate; by default set by the model"},
    {.key = "warmup",
     .type = UND_COUNT,
     .offset = offsetof(und_optimizer, warmup),
     .help = "iterations of linear learning-rate warmup; by default 1/20 of the iterations, and at "
             "most 1000"},
    {.key = "decay",
     .type = UND_CHOICE,
     .offset = offsetof(und_optimizer, decay),
     .fallback = "cosine",
     .choices = (const char *const[]){"cosine", "linear", "exponential", "none", nullptr},
     .help = "learning-rate schedule after the warmup"},
    {.key = "final_learning_rate",
     .type = UND_REAL,
     .offset = offsetof(und_optimizer, final_learning_rate),
     .bounds = UND_NON_NEGATIVE,
     .help = "learning rate at the end of the decay; by default 0, or learning_rate / 10 for "
             "exponential decay"},
    {.key = "beta1",
     .type = UND_REAL,
     .offset = offsetof(und_optimizer, beta1),
     .bounds = UND_NON_NEGATIVE,
     .max = 0.9999,
     .help = "decay rate of the gradient's first moment; by default 0.9, or 0 for rmsprop"},
    {.key = "beta2",
     .type = UND_REAL,
     .offset = offsetof(und_optimizer, beta2),
     .bounds = UND_NON_NEGATIVE,
     .max = 0.99999,
     .help = "decay rate of the gradient's second moment; by default 0.99, or 0.9 for rmsprop"},
    {.key = "epsilon",
     .type = UND_REAL,
     .offset = offsetof(und_optimizer, epsilon),
     .fallback = "1e-8",
     .bounds = UND_POSITIVE,
     .help = "added to the square root of the second moment"},
    {.key = "weight_decay",
     .type = UND_REAL,
     .offset = offsetof(und_optimizer, weight_decay),
     .fallback = "0",
     .bounds = UND_NON_NEGATIVE,
     .help = "each step shrinks the network's weights by weight_decay times the learning rate, as "
             "in AdamW"},
    {.key = "clip",
     .type = UND_REAL,
     .offset = offsetof(und_optimizer, clip),
     .bounds = UND_NON_NEGATIVE,
     .help = "maximum gradient norm, or 0 for no clipping; by default 5 times the running mean of "
             "the norm"},
    {.key = "average",
     .type = UND_REAL,
     .offset = offsetof(und_optimizer, average),
     .fallback = "0.999",
     .bounds = UND_NON_NEGATIVE,
     .max = 1,
     .help = "decay rate of the stored moving average of the weights; 0 stores the last weights"},
    {},
};

static void apply_default(double *value, double default_value)
{
    if (isnan(*value))
        *value = default_value;
}

bool und_optimizer_resolve_settings(und_optimizer *optimizer, size_t iterations,
                                    double default_rate, const und_setup *setup)
{
    optimizer->iterations = iterations;
    apply_default(&optimizer->learning_rate, default_rate);
    apply_default(&optimizer->beta1, optimizer->type != UND_RMSPROP ? adam_beta1 : 0);
    apply_default(&optimizer->beta2, optimizer->type != UND_RMSPROP ? adam_beta2 : rmsprop_beta2);
    if (optimizer->warmup == UND_UNSET)
        optimizer->warmup = (size_t)fmin(iterations / (double)WARMUP_DIVISOR, MAX_DEFAULT_WARMUP);
    if (optimizer->warmup >= iterations)
        return und_refuse(
            setup, "optimizer",
            "optimizer.warmup = %zu must be less than iterations = %zu; reduce warmup",
            optimizer->warmup, iterations);
    if (optimizer->decay == UND_NO_DECAY)
        return isnan(optimizer->final_learning_rate) ||
               und_refuse(setup, "optimizer",
                          "optimizer.final_learning_rate = %g cannot be combined with decay = "
                          "none; remove one of them",
                          optimizer->final_learning_rate);
    bool is_exponential = optimizer->decay == UND_EXPONENTIAL_DECAY;
    apply_default(&optimizer->final_learning_rate,
                  is_exponential ? optimizer->learning_rate / exponential_decay_ratio : 0);
    return !is_exponential || optimizer->final_learning_rate > 0 ||
           und_refuse(setup, "optimizer",
                      "optimizer.decay = exponential cannot reach final_learning_rate = %g; "
                      "increase final_learning_rate",
                      optimizer->final_learning_rate);
}
