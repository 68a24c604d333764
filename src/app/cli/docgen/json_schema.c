/* Uses draft 7, which editors widely support. Only `type` and `do` are marked as required, because
 * a sweep or an earlier stage may supply any other key. */
#include "app/cli/docgen/json_schema.h"

#include "app/experiment/schema.h"

#include <jansson.h>
#include <stdio.h>
#include <string.h>

/* Numbers may be strings, because each YAML version parses either 1e6 or 1_000_000 as a string. */
static const char number_pattern[] =
    "^[-+]?([0-9][0-9_]*\\.?[0-9_]*|\\.[0-9_]+)([eE][-+]?[0-9]+)?$";

static json_t *build_map_schema(const und_param *table, und_arena *arena);

static json_t *build_reference(const char *definition, und_arena *arena)
{
    /* Draft 7 ignores the siblings of a $ref, so it is wrapped in allOf. */
    return json_pack("{s:[{s:s}]}", "allOf", "$ref",
                     und_format(arena, "#/definitions/%s", definition));
}

static json_t *build_number_schema(const und_param *param)
{
    json_t *schema =
        json_pack("{s:[s,s], s:s}", "type", param->type == UND_COUNT ? "integer" : "number",
                  "string", "pattern", number_pattern);
    if (param->bounds == UND_POSITIVE)
        json_object_set_new(schema, "exclusiveMinimum", json_integer(0));
    else if (param->bounds == UND_NON_NEGATIVE || param->type == UND_COUNT)
        json_object_set_new(schema, "minimum", json_integer(0));
    if (param->max != 0)
        json_object_set_new(schema, "maximum", json_real(param->max));
    return schema;
}

static json_t *build_value_schema(const und_param *param, und_arena *arena)
{
    switch (param->type) {
    case UND_REAL:
    case UND_COUNT:
        return build_number_schema(param);
    case UND_FLAG:
        return json_pack("{s:s}", "type", "boolean");
    case UND_CHOICE: {
        json_t *choices = json_array();
        for (const char *const *choice = param->choices; *choice; choice++)
            json_array_append_new(choices, json_string(*choice));
        return json_pack("{s:o}", "enum", choices);
    }
    case UND_TEXT:
    case UND_STAGE_REFERENCE:
    case UND_PATH:
        return json_pack("{s:[s,s]}", "type", "string", "number");
    case UND_REALS:
        return build_reference("numbers", arena);
    case UND_COMPONENT:
        if (param->is_list)
            return json_pack("{s:{s:s}, s:{s:o}, s:o}", "if", "type", "array", "then", "items",
                             build_reference(und_kind_name(param->kind), arena), "else",
                             build_reference(und_kind_name(param->kind), arena));
        return build_reference(und_kind_name(param->kind), arena);
    case UND_GROUP:
        if (und_group_has_type(param))
            return json_pack("{s:{s:s}, s:o, s:o}", "if", "type", "string", "then",
                             build_value_schema(param->table, arena), "else",
                             build_map_schema(param->table, arena));
        return build_map_schema(param->table, arena);
    default:
        return json_object();
    }
}

static json_t *build_map_schema(const und_param *table, und_arena *arena)
{
    json_t *properties = json_object();
    for (const und_param *param = und_params_flatten(table, arena); param->key; param++) {
        const char *help = param->help ? param->help : param->key;
        const char *default_text = und_describe_default(param, arena);
        if (default_text || param->required)
            help = und_format(arena, "%s (%s%s)", help, default_text ? "default " : "required",
                              default_text ? default_text : "");
        json_t *schema = build_value_schema(param, arena);
        json_object_set_new(schema, "description", json_string(help));
        json_object_set_new(properties, param->key, schema);
    }
    return json_pack("{s:s, s:o, s:b}", "type", "object", "properties", properties,
                     "additionalProperties", false);
}

/* Returns the rule: if the key `selector_key` equals the topic's name, the topic's keys apply. */
static json_t *build_topic_rule(const und_help_topic *topic, const char *selector_key,
                                und_arena *arena)
{
    const und_param keys[] = {
        {.key = "own", .type = UND_INCLUDE, .table = topic->params},
        {.key = "common", .type = UND_INCLUDE, .table = topic->common_params},
        {},
    };
    json_t *map = build_map_schema(keys, arena);
    json_object_set_new(json_object_get(map, "properties"), selector_key,
                        json_pack("{s:s}", "description", topic->summary));
    return json_pack("{s:{s:s, s:[s], s:{s:{s:s}}}, s:o}", "if", "type", "object", "required",
                     selector_key, "properties", selector_key, "const", topic->name, "then", map);
}

static json_t *build_kind_schema(const und_help_topic *topics, const char *kind, und_arena *arena)
{
    bool is_stage = strcmp(kind, "stage") == 0;
    const char *selector_key = is_stage ? "do" : "type";
    json_t *names = json_array(), *rules = json_array();
    for (const und_help_topic *topic = topics; topic->name; topic++)
        if (strcmp(topic->kind, kind) == 0) {
            json_array_append_new(names, json_string(topic->name));
            json_array_append_new(rules, build_topic_rule(topic, selector_key, arena));
        }
    json_t *name = json_pack("{s:o}", "enum", names);
    json_t *map = json_pack("{s:s, s:[s], s:{s:o}, s:o}", "type", "object", "required",
                            selector_key, "properties", selector_key, name, "allOf", rules);
    if (strcmp(kind, und_kind_name(UND_OBJECTIVE)) == 0) /* the model determines a default type */
        json_object_del(map, "required");
    return is_stage ? map
                    : json_pack("{s:{s:s}, s:O, s:o}", "if", "type", "string", "then", name, "else",
                                map);
}

void und_print_schema(const und_help_topic *topics, und_arena *arena)
{
    json_t *definitions =
        json_pack("{s:{s:[s,s,s], s:s, s:o}}", "numbers", "type", "number", "string", "array",
                  "pattern", number_pattern, "items", build_reference("numbers", arena));
    for (const und_help_topic *topic = topics; topic->name; topic++)
        if (!json_object_get(definitions, topic->kind))
            json_object_set_new(definitions, topic->kind,
                                build_kind_schema(topics, topic->kind, arena));

    json_t *schema = json_pack("{s:s, s:s}", "$schema", "http://json-schema.org/draft-07/schema#",
                               "title", "undiffuse experiment");
    json_object_update_new(schema, build_map_schema(und_experiment_params, arena));
    json_object_update_new(json_object_get(json_object_get(schema, "properties"), "stages"),
                           json_pack("{s:s, s:o}", "type", "object", "additionalProperties",
                                     build_reference("stage", arena)));
    json_object_set_new(schema, "definitions", definitions);
    json_dumpf(schema, stdout, JSON_INDENT(1));
    putchar('\n');
    json_decref(schema);
}
