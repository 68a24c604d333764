/* Restricts the data to the classes that the `label` guide requests. */
#ifndef UND_GUIDES_LABEL_CLASS_SUBSET_H
#define UND_GUIDES_LABEL_CLASS_SUBSET_H

#include <undiffuse/data.h>

/* Particle i gets labels[i mod count]. */
typedef struct class_cycle {
    size_t count;
    int32_t *labels;
} class_cycle;

static inline int32_t get_particle_class(const class_cycle *cycle, uint64_t particle)
{
    return cycle->labels[particle % cycle->count];
}

/* `label` is a class index or name. If it is nullptr, selects every class that has examples. */
bool select_classes(const und_setup *setup, const und_node *label, class_cycle *cycle);

/* Returns data that draws each particle from its class, or nullptr if the class distributions are
 * unknown. */
const und_data *restrict_to_classes(const und_setup *setup, const class_cycle *cycle);

#endif
