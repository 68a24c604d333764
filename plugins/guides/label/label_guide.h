/* The state of the `label` guide, and the model that it samples. */
#ifndef UND_GUIDES_LABEL_LABEL_GUIDE_H
#define UND_GUIDES_LABEL_LABEL_GUIDE_H

#include "guides/label/class_subset.h"

#include <undiffuse/formula.h>
#include <undiffuse/guide.h>

typedef struct label_guide {
    const und_node *label_spec, *scale_spec, *classifier_spec, *baseline_spec;
    und_array interval;
    und_guidance guidance;

    class_cycle classes;
    const und_formula *scale_formula; /* in t and level; nullptr for a constant `scale` */
    double scale;
    /* The guided score is base + scale (conditional - baseline). Unless there is a separate
     * classifier, `base` is the baseline too. */
    const und_model *base, *conditional, *baseline;
    und_model separate_model, guided;
    bool has_class_prior;      /* the exact prior is that of each particle's class */
    und_instant clean_instant; /* where `method: paper` evaluates the classifier */
} label_guide;

/* The guided model is a weighted sum of up to three model outputs. The first is the conditional. */
typedef struct weighted_model {
    const und_model *model;
    und_tile tile;
    const double *weights; /* [width], or nullptr if all are 0 */
} weighted_model;
enum { MODEL_TERM_COUNT = 3 };

und_tile make_labeled_tile(const label_guide *self, const und_tile *tile);
/* The tile's times must be set. */
void build_terms(const label_guide *self, const und_tile *tile,
                 weighted_model terms[MODEL_TERM_COUNT]);
und_model build_guided_model(const label_guide *self);

/* Adds the weights that make the guided run sample the tilted distribution. */
bool configure_feynman_kac(label_guide *self, const und_setup *setup, und_guide *guide);

#endif
