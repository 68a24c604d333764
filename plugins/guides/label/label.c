/* Class-conditional sampling. By Bayes' rule a class-conditional model is a classifier, with
 *
 *     grad log p(label | x) = s(x | label) - s(x).
 *
 * This gradient, times `scale`, is added to the score. That is classifier guidance (Dhariwal and
 * Nichol 2021) if the classifier is a separate model, and classifier-free guidance (Ho and Salimans
 * 2022) if it is the sampled model itself. With a `baseline` in place of s(x), it is autoguidance
 * (Karras et al. 2024). */
#include "guides/label/label_guide.h"

#include <math.h>
#include <undiffuse/plugin.h>

/* With `method: paper`, r is the clean-data classifier at every step. Only its gradient is used. */
static void compute_clean_classifier_gradient(const void *fields, const und_tile *tile,
                                              const double *, double, const double *x,
                                              double *log_r, double *gradient)
{
    const label_guide *self = fields;
    const und_blend score_weights = {.score = self->scale};
    und_tile unlabeled = und_tile_new(tile->scratch, tile->dim, tile->width, tile->noise.key);
    unlabeled.noise = tile->noise;
    und_tile labeled = make_labeled_tile(self, &unlabeled);
    double *unconditional_score = und_scratch(tile, tile->dim);
    und_model_blend(self->conditional, &unlabeled, &self->clean_instant, score_weights,
                    (und_query){x, .out = unconditional_score});
    und_model_blend(self->conditional, &labeled, &self->clean_instant, score_weights,
                    (und_query){x, .out = gradient});
    und_combine2(tile->dim * tile->width, 1, gradient, -1, unconditional_score, gradient);
    und_fill(tile->width, 0, log_r);
}

static void store_labels(const void *self, const und_tile *tile, double *out)
{
    const int32_t *labels = make_labeled_tile(self, tile).label;
    for (size_t lane = 0; lane < tile->width; lane++)
        out[lane] = labels[lane];
}

static bool resolve_models(label_guide *self, const und_setup *setup)
{
    const size_t class_count = setup->data->classes;
    const und_node **spec = self->classifier_spec ? &self->classifier_spec : &self->baseline_spec;
    const char *key = self->classifier_spec ? "classifier" : "baseline";
    self->base = self->conditional = self->baseline = setup->model;
    if (self->classifier_spec && self->baseline_spec)
        return und_refuse(setup, "baseline",
                          "`baseline` and `classifier` are both set; remove one of them");
    if (*spec) {
        if (!und_make(setup, UND_MODEL, spec, &self->separate_model))
            return false;
        self->baseline = &self->separate_model;
        self->conditional = self->classifier_spec ? self->baseline : self->base;
    }
    const und_model *conditional = self->conditional, *baseline = self->baseline;
    if (conditional->untrained || conditional->classes < class_count)
        return und_refuse(setup, "classifier",
                          "the %s is conditioned on %zu classes, but the data has %zu; train it "
                          "with labels, or set `classifier` to a class-conditional model",
                          self->classifier_spec ? "classifier" : "model",
                          conditional->untrained ? 0 : conditional->classes, class_count);
    if (baseline->untrained || (baseline->classes && baseline->classes < class_count))
        return und_refuse(setup, key,
                          "the baseline is untrained, or has fewer than the data's %zu classes; "
                          "use a model that was trained on this data",
                          class_count);
    return !baseline->width || !self->base->width || baseline->width == self->base->width ||
           und_refuse(setup, key,
                      "the %s's tile width is %zu, but the model's is %zu; use two models "
                      "of the same type",
                      key, baseline->width, self->base->width);
}

static bool resolve_scale(label_guide *self, const und_setup *setup)
{
    const und_array *interval = &self->interval;
    if (interval->count && (interval->count != 2 || interval->values[0] >= interval->values[1]))
        return und_refuse(
            setup, "interval",
            "interval (%zu values) must be two noise levels [low, high] with low < high",
            interval->count);
    const und_formula *formula = und_formula_read_named(
        self->scale_spec, 1, (const char *const[]){"level"}, true, setup->arena, setup->error);
    if (!formula)
        return false;
    if (und_formula_count(formula) != 1)
        return und_refuse(setup, "scale", "scale must be one number or formula, not a list of %zu",
                          und_formula_count(formula));
    if ((interval->count || und_formula_reach(formula)) && !und_has_noise_level(setup->process))
        return und_refuse(
            setup, interval->count ? "interval" : "scale",
            "a nonlinear process has no noise level; write `scale` as a formula in t");
    if (und_formula_uses_time(formula) || und_formula_reach(formula)) {
        self->scale_formula = formula;
        return true;
    }
    self->scale = und_formula_at_time(formula, 0);
    return (isfinite(self->scale) && self->scale >= 0) ||
           und_refuse(setup, "scale", "scale = %g must be finite and at least 0", self->scale);
}

static bool configure_paper_method(label_guide *self, const und_setup *setup, und_guide *guide)
{
    const und_process *process = setup->process;
    if (self->scale_formula || self->interval.count || self->baseline_spec)
        return und_refuse(
            setup, "method",
            "method = paper needs a constant `scale`, and no `interval` or `baseline`; "
            "use `method: posterior`");
    if (!self->conditional->evaluate)
        return und_refuse(setup, "method",
                          "method = paper needs the gradient of a classifier, and a reverse kernel "
                          "has none; use `method: posterior`");
    if (self->conditional->network)
        return und_refuse(setup, "method",
                          "method = paper evaluates the clean-data classifier at noisy states, "
                          "where a network has never been trained; use `method: posterior`");
    double first_positive_time = und_is_chain(process) ? 1 : process->t_small;
    self->clean_instant =
        und_process_at(process, self->conditional->smallest_scale > 0 ? 0 : first_positive_time);
    if (!und_guide_by_evidence(
            &(und_evidence){.self = self, .weigh = compute_clean_classifier_gradient},
            &self->guidance, setup, guide))
        return false;
    size_t width = self->guided.width;
    self->guided = *self->base;
    self->guided.width = width;
    guide->model = &self->guided;
    return true;
}

static bool create_label(void *fields, const und_setup *setup, und_guide *guide)
{
    label_guide *self = fields;
    const int method = guide->method = self->guidance.method;
    if (setup->data->classes == 0)
        return und_refuse(setup, nullptr,
                          "the data has no labels; use a mixture, or set `labels` for its file");
    if (!select_classes(setup, self->label_spec, &self->classes) || !resolve_models(self, setup) ||
        !resolve_scale(self, setup) || !und_guidance_check(&self->guidance, setup))
        return false;
    guide->outputs[0] =
        (und_guide_output){"label", "requested class", UND_ONE_NUMBER, 1, store_labels, self};
    self->guided = build_guided_model(self);

    /* Only at scale 1 is the class the target. */
    const und_data *classes = restrict_to_classes(setup, &self->classes);
    const bool is_unit_scale = !self->scale_formula && self->scale == 1;
    const bool is_zero_scale = !self->scale_formula && self->scale == 0 && !self->interval.count;
    guide->posterior = is_unit_scale ? classes : nullptr;
    guide->is_approximate = !is_unit_scale;
    if (method == UND_PAPER)
        return configure_paper_method(self, setup, guide);
    if (method != UND_POSTERIOR && method != UND_FEYNMAN_KAC)
        return und_refuse(
            setup, "method",
            "method = %s does not apply to a class label; use posterior, feynman_kac or paper",
            und_guidance_method_names[method]);
    if (!self->guided.evaluate && !self->guided.kernel)
        return und_refuse(setup, self->classifier_spec ? "classifier" : "baseline",
                          "a score and a reverse kernel cannot be added; use a model "
                          "with the same output type as the sampled model");
    guide->model = &self->guided;
    guide->start_data = is_zero_scale ? nullptr : classes;
    self->has_class_prior = guide->start_data && setup->data->mixture;
    if (method == UND_FEYNMAN_KAC)
        return configure_feynman_kac(self, setup, guide);
    return self->guidance.candidates == UND_UNSET ||
           und_refuse(setup, "candidates",
                      "candidates = %zu is not needed, because the class-conditional score is "
                      "known; remove candidates, or set `method: feynman_kac`",
                      self->guidance.candidates);
}

static const und_param label_params[] = {
    {.key = "label",
     .type = UND_ANY,
     .offset = offsetof(label_guide, label_spec),
     .help = "a class's name or zero-based index; by default the particles take the classes that "
             "have examples in turn"},
    {.key = "scale",
     .type = UND_ANY,
     .offset = offsetof(label_guide, scale_spec),
     .fallback = "1",
     .help = "a number, or a formula in t and level, that multiplies the classifier's gradient: 0 "
             "ignores the class, and only 1 samples the exact class-conditional distribution"},
    {.key = "interval",
     .type = UND_REALS,
     .offset = offsetof(label_guide, interval),
     .bounds = UND_NON_NEGATIVE,
     .help = "[low, high]: outside these noise levels the scale is 1; by default all levels"},
    {.key = "baseline",
     .type = UND_COMPONENT,
     .kind = UND_MODEL,
     .offset = offsetof(label_guide, baseline_spec),
     .help = "the model guided away from, which gets the label if it has classes; by default the "
             "unconditional model"},
    {.key = "classifier",
     .type = UND_COMPONENT,
     .kind = UND_MODEL,
     .offset = offsetof(label_guide, classifier_spec),
     .help = "a class-conditional model; by default the model itself"},
    {.key = "guidance",
     .type = UND_INCLUDE,
     .offset = offsetof(label_guide, guidance),
     .table = und_guidance_params},
    {},
};

const und_plugin undiffuse_plugin = {
    .abi_version = UND_ABI_VERSION,
    .kind = UND_GUIDE,
    .name = "label",
    .summary = "samples of a class, by classifier or classifier-free guidance",
    .params = label_params,
    .size = sizeof(label_guide),
    .create.guide = create_label,
};
