#include "app/experiment/stage_spec.h"

#include <string.h>

const und_stage_spec *und_experiment_find_earlier_stage(const und_experiment *experiment,
                                                        const und_stage_spec *stage_spec,
                                                        const und_node *name, und_arena *arena,
                                                        und_error *error)
{
    const char *name_text = name->kind == UND_SCALAR ? name->text : "";
    for (size_t i = 0; i < stage_spec->index; i++)
        if (strcmp(experiment->stage_specs[i].name, name_text) == 0)
            return &experiment->stage_specs[i];

    const char **choices = und_alloc(arena, stage_spec->index, sizeof(char *));
    for (size_t i = 0; i < stage_spec->index; i++)
        choices[i] = experiment->stage_specs[i].name;
    bool is_out_of_order =
        stage_spec->index == 0 || und_node_get(experiment->config.stages, name_text);
    und_node_refuse(name, error, "no stage named \"%s\" comes before \"%s\"; %s", name_text,
                    stage_spec->name,
                    is_out_of_order ? "stages run in order, and each can use only those above it"
                                    : und_suggest(arena, name_text, choices, stage_spec->index));
    return nullptr;
}
