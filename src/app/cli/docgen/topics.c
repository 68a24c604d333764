#include "app/cli/docgen/topics.h"

#include "app/experiment/schema.h"
#include "app/plugin_host/factory.h"
#include "app/stages/stage.h"

const und_help_topic *und_list_help_topics(const und_registry *registry, und_arena *arena)
{
    size_t stage_count = 0;
    while (und_stage_types[stage_count])
        stage_count++;
    und_help_topic *topics = und_alloc(arena, registry->count + stage_count + 1, sizeof *topics);

    for (size_t i = 0; i < registry->count; i++) {
        const und_plugin *plugin = registry->modules[i].plugin;
        topics[i] = (und_help_topic){
            .kind = und_kind_name(plugin->kind),
            .name = plugin->name,
            .summary = plugin->summary,
            .path = registry->modules[i].path,
            .params = plugin->params,
            .common_params = plugin->kind == UND_DATA ? und_common_data_params : nullptr,
        };
    }
    for (size_t i = 0; i < stage_count; i++)
        topics[registry->count + i] = (und_help_topic){
            .kind = "stage",
            .name = und_stage_types[i]->name,
            .summary = und_stage_types[i]->summary,
            .params = und_stage_types[i]->params,
            .common_params = und_common_stage_params,
        };
    return topics;
}

/* Returns the parameter count. If `output` is nullptr, it only counts. */
static size_t flatten_groups(const und_param *table, const char *prefix, und_param *output,
                             und_arena *arena)
{
    size_t count = 0;
    for (const und_param *param = und_params_flatten(table, arena); param->key; param++) {
        const char *key = und_format(arena, "%s%s", prefix, param->key);
        if (output) {
            output[count] = *param;
            output[count].key = key;
        }
        count++;
        if (param->type == UND_GROUP)
            count += flatten_groups(param->table, und_format(arena, "%s.", key),
                                    output ? output + count : nullptr, arena);
    }
    return count;
}

const und_param *und_list_dotted_params(const und_param *table, und_arena *arena)
{
    und_param *output =
        und_alloc(arena, flatten_groups(table, "", nullptr, arena) + 1, sizeof *output);
    flatten_groups(table, "", output, arena);
    return output;
}

static const char *describe_choices(const char *const *choices, const char *quote, und_arena *arena)
{
    const char *text = "";
    for (size_t i = 0; choices[i]; i++) {
        const char *separator = !i ? "" : choices[i + 1] ? ", " : " or ";
        text = und_format(arena, "%s%s%s%s%s", text, separator, quote, choices[i], quote);
    }
    return text;
}

static const char *describe_bounds(const und_param *param, und_arena *arena)
{
    static const char *const lower_bounds[] = {
        [UND_UNBOUNDED] = "", [UND_POSITIVE] = " > 0", [UND_NON_NEGATIVE] = " >= 0"};
    if (param->max == 0)
        return lower_bounds[param->bounds];
    return und_format(arena, "%s%s <= %.15g", lower_bounds[param->bounds],
                      param->bounds == UND_UNBOUNDED ? "" : " and", param->max);
}

const char *und_describe_type(const und_param *param, const char *quote, und_arena *arena)
{
    static const char *const type_names[] = {
        [UND_REAL] = "number",   [UND_COUNT] = "count", [UND_FLAG] = "true or false",
        [UND_TEXT] = "text",     [UND_PATH] = "path",   [UND_REALS] = "numbers",
        [UND_ANY] = "free form", [UND_GROUP] = "map",   [UND_STAGE_REFERENCE] = "stage name",
    };
    if (param->type == UND_CHOICE)
        return describe_choices(param->choices, quote, arena);
    if (param->type == UND_COMPONENT)
        return und_format(arena, "%s%s", und_kind_name(param->kind),
                          param->is_list ? ", or a list" : "");
    return und_format(arena, "%s%s", type_names[param->type], describe_bounds(param, arena));
}

const char *und_describe_default(const und_param *param, und_arena *arena)
{
    const und_node *value = und_param_fallback(param, arena);
    return value && value->kind == UND_LIST ? und_format(arena, "[%s]", param->fallback)
                                            : param->fallback;
}
