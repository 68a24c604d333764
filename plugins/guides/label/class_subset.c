#include "guides/label/class_subset.h"

#include <string.h>
#include <undiffuse/mixture.h>

typedef struct class_mixtures {
    class_cycle cycle;
    und_mixture *mixtures; /* [class_count]: the data's mixture, reweighted per class */
} class_mixtures;

static void draw_from_classes(const void *fields, und_tile *tile, double *x)
{
    const class_mixtures *self = fields;
    double *class_samples = und_scratch(tile, tile->dim);
    for (size_t lane = 0; lane < tile->width; lane++)
        tile->label[lane] = get_particle_class(&self->cycle, tile->noise.particle + lane);
    /* Classes are assigned cyclically, so the first `period` lanes hold one of each. */
    const size_t period = self->cycle.count;
    for (size_t first_lane = 0; first_lane < period && first_lane < tile->width; first_lane++) {
        und_mixture_draw(self->mixtures + tile->label[first_lane], tile, UND_DRAW_DATA,
                         class_samples, nullptr);
        for (size_t i = 0; i < tile->dim; i++)
            for (size_t lane = first_lane; lane < tile->width; lane += period)
                x[i * tile->width + lane] = class_samples[i * tile->width + lane];
    }
}

static const double *compute_class_weights(const und_mixture *mixture, size_t label,
                                           und_arena *arena)
{
    double *weights = und_alloc(arena, mixture->count, sizeof *weights);
    double total = 0;
    for (size_t k = 0; k < mixture->count; k++)
        if ((mixture->labels ? (size_t)mixture->labels[k] : k) == label)
            total += weights[k] = mixture->weights[k];
    und_scale(mixture->count, 1 / total, weights, weights);
    return weights;
}

static const und_data *restrict_mixture(const und_data *data, const class_cycle *cycle,
                                        und_arena *arena)
{
    class_mixtures *self = und_alloc(arena, 1, sizeof *self);
    *self = (class_mixtures){*cycle, und_take(arena, data->classes, sizeof(und_mixture))};
    und_mixture *combined = und_copy(arena, data->mixture, 1, sizeof *combined);
    double *weights = und_alloc(arena, combined->count, sizeof *weights);
    const double class_weight = 1 / (double)cycle->count;
    for (size_t i = 0; i < cycle->count; i++) {
        const size_t c = (size_t)cycle->labels[i];
        self->mixtures[c] = *data->mixture;
        self->mixtures[c].weights = compute_class_weights(data->mixture, c, arena);
        und_combine2(combined->count, 1, weights, class_weight, self->mixtures[c].weights, weights);
    }
    combined->weights = weights;

    und_data *restricted = und_data_with_mixture(data, combined, arena);
    restricted->self = self;
    restricted->draw = draw_from_classes;
    return restricted;
}

typedef struct class_rows {
    const und_data *data;
    size_t *rows;
} class_rows;

static int32_t read_from_class(const void *fields, size_t row, const und_noise *noise, double *x)
{
    const class_rows *self = fields;
    return self->data->read(self->data->self, self->rows[row], noise, x);
}

static const und_data *restrict_rows(const und_data *data, int32_t label, und_arena *arena)
{
    class_rows *self = und_alloc(arena, 1, sizeof *self);
    *self = (class_rows){data, und_take(arena, data->count, sizeof(size_t))};
    und_data *subset = und_data_with_mixture(data, nullptr, arena);
    double *example = und_take(arena, data->dim, sizeof *example);
    for (size_t row = 0; row < data->count; row++)
        if (data->read(data->self, row, nullptr, example) == label)
            self->rows[subset->count++] = row;
    subset->self = self;
    subset->read = read_from_class;
    return subset;
}

const und_data *restrict_to_classes(const und_setup *setup, const class_cycle *cycle)
{
    const und_data *data = setup->data;
    if (data->mixture)
        return restrict_mixture(und_population(data), cycle, setup->arena);
    return data->read && data->count && cycle->count == 1
               ? restrict_rows(data, cycle->labels[0], setup->arena)
               : nullptr;
}

/* Returns has_examples[classes]. */
static const bool *find_present_classes(const und_data *data, und_arena *arena)
{
    bool *has_examples = und_alloc(arena, data->classes, sizeof *has_examples);
    const und_mixture *mixture = data->mixture;
    const size_t row_count = data->read ? data->count : 0;
    double *example = und_take(arena, data->dim, sizeof *example);
    for (size_t row = 0; row < row_count; row++)
        has_examples[data->read(data->self, row, nullptr, example)] = true;
    for (size_t k = 0; !row_count && mixture && k < mixture->count; k++)
        has_examples[mixture->labels ? (size_t)mixture->labels[k] : k] |= mixture->weights[k] > 0;
    for (size_t c = 0; !row_count && !mixture && c < data->classes; c++)
        has_examples[c] = true;
    return has_examples;
}

/* A name takes precedence over an index. */
static bool read_label(const und_setup *setup, const und_node *label, size_t *index)
{
    const und_data *data = setup->data;
    const bool may_be_name = data->class_names && label->kind == UND_SCALAR;
    for (*index = 0; may_be_name && *index < data->classes; ++*index)
        if (strcmp(data->class_names[*index], label->text) == 0)
            return true;
    if (!und_node_count(label, index, setup->error))
        return may_be_name &&
               und_refuse(setup, "label", "label = \"%s\" is not a class of the data; %s",
                          label->text,
                          und_suggest(setup->arena, label->text, data->class_names, data->classes));
    return *index < data->classes ||
           und_refuse(setup, "label",
                      "label = %zu is out of range; the data's labels run from 0 to %zu", *index,
                      data->classes - 1);
}

bool select_classes(const und_setup *setup, const und_node *label, class_cycle *cycle)
{
    const und_data *data = setup->data;
    size_t index = 0;
    if (label && !read_label(setup, label, &index))
        return false;
    const bool *has_examples = find_present_classes(data, setup->arena);
    *cycle = (class_cycle){.labels = und_take(setup->arena, data->classes, sizeof(int32_t))};
    for (size_t c = 0; c < data->classes; c++)
        if (has_examples[c] && (!label || c == index))
            cycle->labels[cycle->count++] = (int32_t)c;
    return cycle->count || und_refuse(setup, "label",
                                      "no training example has the label %zu; set `label` to one "
                                      "that occurs, or use more of the data",
                                      index);
}
