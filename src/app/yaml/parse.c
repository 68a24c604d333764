/* Builds nodes from libyaml's events. libyaml's own loader accepts duplicate keys and cyclic
 * aliases, and limits neither depth nor size. */
#include "app/yaml/diagnostics.h"
#include "app/yaml/yaml.h"
#include <undiffuse/dynamic_array.h>

#include <undiffuse/text.h>

#include <string.h>
#include <yaml.h>

/* The size of a tree with its aliases expanded. */
typedef struct expanded_size {
    size_t value_count, byte_count, depth;
} expanded_size;

typedef struct anchor {
    struct anchor *next;
    const char *name;
    const und_node *node;
    expanded_size size;
} anchor;

typedef struct parse_context {
    yaml_parser_t parser;
    yaml_event_t event;
    const char *text;
    und_place origin;
    und_arena *arena;
    und_error *error;
    anchor *anchors;
    size_t anchor_count;
    expanded_size total;
} parse_context;

typedef struct node_list {
    const und_node **nodes;
    size_t count;
} node_list;

static void append_node(node_list *list, const und_node *node, und_arena *arena)
{
    list->nodes = und_array_grow(arena, list->nodes, list->count, sizeof(und_node *));
    list->nodes[list->count++] = node;
}

static und_place get_location(const parse_context *self, yaml_mark_t mark)
{
    size_t line = self->origin.line ? self->origin.line + mark.line : 0;
    return (und_place){.file = self->origin.file, .line = line, .column = mark.column + 1};
}

static bool reject_encoding(const parse_context *self)
{
    yaml_mark_t mark = {};
    for (size_t i = 0; i < self->parser.problem_offset; i++) {
        bool newline = self->text[i] == '\n';
        mark.line += newline;
        mark.column = newline ? 0 : mark.column + 1;
    }
    return und_node_refuse(&(und_node){.place = get_location(self, mark)}, self->error,
                           "%s; save the experiment as plain UTF-8 text", self->parser.problem);
}

static bool reject_syntax(const parse_context *self)
{
    const yaml_parser_t *parser = &self->parser;
    if (parser->error == YAML_READER_ERROR)
        return reject_encoding(self);
    const char *context = parser->context && self->origin.line
                              ? und_format(self->arena, " %s from line %zu", parser->context,
                                           get_location(self, parser->context_mark).line)
                              : "";
    return und_node_refuse(
        &(und_node){.place = get_location(self, parser->problem_mark)}, self->error,
        "not valid YAML: %s%s; check the brackets, indent with spaces and not tabs, "
        "put a space after each key's colon, and quote text that contains a colon",
        parser->problem, context);
}

static bool read_event(parse_context *self)
{
    yaml_event_delete(&self->event);
    return yaml_parser_parse(&self->parser, &self->event) || reject_syntax(self);
}

static bool check_limit(const parse_context *self, size_t amount, size_t limit,
                        const char *quantity)
{
    return amount <= limit ||
           und_node_refuse(&(und_node){.place = get_location(self, self->event.start_mark)},
                           self->error, "the experiment exceeds the limit of %zu %s", limit,
                           quantity);
}

static bool add_expanded_size(parse_context *self, expanded_size added, size_t depth)
{
    expanded_size *total = &self->total;
    total->value_count += added.value_count;
    total->byte_count += added.byte_count;
    if (total->depth < depth + added.depth)
        total->depth = depth + added.depth;
    return check_limit(self, total->depth, UND_YAML_MAX_DEPTH, "levels of nesting") &&
           check_limit(self, total->value_count, UND_YAML_MAX_VALUES,
                       "values, aliases expanded; store data in a separate file") &&
           check_limit(self, total->byte_count, UND_YAML_MAX_BYTES, "bytes, aliases expanded");
}

bool und_yaml_is_null(const char *text)
{
    return strcmp(text, "~") == 0 || strcmp(text, "null") == 0 || strcmp(text, "Null") == 0 ||
           strcmp(text, "NULL") == 0;
}

static bool read_node(parse_context *self, size_t depth, const und_node **result);

static bool read_alias(parse_context *self, size_t depth, const und_node **result)
{
    const char *name = (const char *)self->event.data.alias.anchor;
    for (const anchor *candidate = self->anchors; candidate; candidate = candidate->next)
        if (strcmp(candidate->name, name) == 0) {
            *result = candidate->node;
            return add_expanded_size(self, candidate->size, depth);
        }
    und_node_refuse(&(und_node){.place = get_location(self, self->event.start_mark)}, self->error,
                    "*%s needs an anchor &%s on a value that ends before it", name, name);
    return false;
}

static bool read_scalar(parse_context *self, und_node *node)
{
    const char *text = (const char *)self->event.data.scalar.value;
    size_t length = self->event.data.scalar.length;
    bool is_null = self->event.data.scalar.plain_implicit && und_yaml_is_null(text);
    node->kind = UND_SCALAR;
    node->quoted = self->event.data.scalar.style != YAML_PLAIN_SCALAR_STYLE;
    node->text = is_null ? "" : und_copy(self->arena, text, length + 1, 1);
    if (strlen(text) != length)
        return und_node_refuse(node, self->error,
                               "the text starting \"%s\" contains a zero byte; remove it", text);
    return add_expanded_size(self, (expanded_size){.byte_count = length}, 0);
}

static bool read_list(parse_context *self, size_t depth, und_node *node)
{
    node_list items = {};
    while (read_event(self)) {
        if (self->event.type == YAML_SEQUENCE_END_EVENT) {
            node->kind = UND_LIST;
            node->count = items.count;
            node->items = items.nodes;
            return und_yaml_check_list(node, self->error);
        }
        const und_node *item;
        if (!read_node(self, depth + 1, &item))
            return false;
        append_node(&items, item, self->arena);
    }
    return false;
}

static size_t find_key(const node_list *keys, const char *text)
{
    size_t index = 0;
    while (index < keys->count && strcmp(keys->nodes[index]->text, text) != 0)
        index++;
    return index;
}

/* Adds the entries of `<<: *a` or `<<: [*a, *b]` whose keys are new. */
static bool merge_entries(parse_context *self, const und_node *source, node_list *keys,
                          node_list *values)
{
    if (source->kind == UND_SCALAR)
        return und_node_refuse(source, self->error,
                               "<< must be a map, as in `<<: *name`, not \"%s\"", source->text);
    for (size_t i = 0; i < source->count; i++) {
        if (source->kind == UND_LIST) {
            if (!merge_entries(self, source->items[i], keys, values))
                return false;
        } else if (find_key(keys, source->keys[i]->text) == keys->count) {
            append_node(keys, source->keys[i], self->arena);
            append_node(values, source->items[i], self->arena);
        }
        if (!check_limit(self, keys->count, UND_YAML_MAX_KEYS, "keys in one map"))
            return false;
    }
    return true;
}

static bool read_key(parse_context *self, size_t depth, const node_list *previous_keys,
                     const und_node **key)
{
    if (!check_limit(self, previous_keys->count + 1, UND_YAML_MAX_KEYS, "keys in one map") ||
        !read_node(self, depth, key))
        return false;
    if ((*key)->kind != UND_SCALAR)
        return und_node_refuse(*key, self->error,
                               "a key must be a scalar, not a %s; check the brackets",
                               (*key)->kind == UND_MAP ? "map" : "list");
    size_t duplicate_index = find_key(previous_keys, (*key)->text);
    return duplicate_index == previous_keys->count ||
           und_node_refuse(*key, self->error,
                           "duplicate key \"%s\", first defined on line %zu; remove or rename one",
                           (*key)->text, previous_keys->nodes[duplicate_index]->place.line);
}

static bool finish_map(parse_context *self, const node_list *keys, const node_list *values,
                       und_node *node)
{
    node_list merged_keys = {}, merged_values = {};
    size_t merge_key = find_key(keys, "<<");
    for (size_t i = 0; i < keys->count; i++)
        if (i != merge_key) {
            append_node(&merged_keys, keys->nodes[i], self->arena);
            append_node(&merged_values, values->nodes[i], self->arena);
        }
    if (merge_key < keys->count &&
        !merge_entries(self, values->nodes[merge_key], &merged_keys, &merged_values))
        return false;
    node->kind = UND_MAP;
    node->count = merged_keys.count;
    node->keys = merged_keys.nodes;
    node->items = merged_values.nodes;
    return und_yaml_check_map(node, self->error);
}

static bool read_map(parse_context *self, size_t depth, und_node *node)
{
    node_list keys = {}, values = {};
    while (read_event(self)) {
        if (self->event.type == YAML_MAPPING_END_EVENT)
            return finish_map(self, &keys, &values, node);
        const und_node *key, *value;
        if (!read_key(self, depth + 1, &keys, &key) || !read_event(self) ||
            !read_node(self, depth + 1, &value))
            return false;
        append_node(&keys, key, self->arena);
        append_node(&values, value, self->arena);
    }
    return false;
}

/* Types come from the parameter tables, so a standard tag has no effect. Any other tag is rejected,
 * since it would be silently ignored. */
static bool check_tag(const parse_context *self, const und_node *node, const char *tag)
{
    return !tag || und_starts_with(tag, strlen(tag), "tag:yaml.org,2002:") ||
           und_node_refuse(node, self->error,
                           "the tag %s is not supported; write the value without it", tag);
}

/* Starts at the node's first event and ends at its last. */
static bool read_node(parse_context *self, size_t depth, const und_node **result)
{
    yaml_event_type_t type = self->event.type;
    if (type == YAML_ALIAS_EVENT)
        return read_alias(self, depth, result);

    und_node *node = und_alloc(self->arena, 1, sizeof *node);
    node->place = get_location(self, self->event.start_mark);
    *result = node;
    /* The events that start a scalar, a list and a map all begin with these two members. */
    const char *tag = (const char *)self->event.data.scalar.tag;
    const char *anchor_name = (const char *)self->event.data.scalar.anchor;
    if (anchor_name)
        anchor_name = und_format(self->arena, "%s", anchor_name);

    expanded_size previous_total = self->total;
    self->total.depth = 0;
    if (!check_tag(self, node, tag) ||
        !add_expanded_size(self, (expanded_size){.value_count = 1}, depth) ||
        !(type == YAML_SCALAR_EVENT           ? read_scalar(self, node)
          : type == YAML_SEQUENCE_START_EVENT ? read_list(self, depth, node)
                                              : read_map(self, depth, node)))
        return false;
    expanded_size node_size = {.value_count = self->total.value_count - previous_total.value_count,
                               .byte_count = self->total.byte_count - previous_total.byte_count,
                               .depth = self->total.depth - depth};
    if (self->total.depth < previous_total.depth)
        self->total.depth = previous_total.depth;

    /* The anchor is registered only once the node is complete, so that no alias can form a cycle.
     */
    if (anchor_name)
        self->anchors = und_copy(
            self->arena, &(anchor){self->anchors, anchor_name, node, node_size}, 1, sizeof(anchor));
    return !anchor_name || check_limit(self, ++self->anchor_count, UND_YAML_MAX_ANCHORS, "anchors");
}

static bool read_stream(parse_context *self, const und_node **root)
{
    while (read_event(self)) {
        if (self->event.type == YAML_STREAM_END_EVENT)
            return true;
        if (self->event.type != YAML_DOCUMENT_START_EVENT)
            continue;
        const und_node *document;
        if (!read_event(self) || !read_node(self, 0, &document))
            return false;
        if (und_node_is_empty(*root))
            *root = document;
        else if (!und_node_is_empty(document))
            return und_node_refuse(document, self->error,
                                   "a second document starts here; a file contains one experiment, "
                                   "so remove the --- above");
    }
    return false;
}

bool und_yaml_parse_bytes(const char *text, size_t size, und_place origin, und_arena *arena,
                          const und_node **root, bool *is_utf16, und_error *error)
{
    parse_context self = {.text = text, .origin = origin, .arena = arena, .error = error};
    und_node *empty = und_node_text(arena, "");
    empty->place = get_location(&self, (yaml_mark_t){});
    *root = empty;

    yaml_parser_initialize(&self.parser);
    yaml_parser_set_input_string(&self.parser, (const unsigned char *)text, size);
    bool parsed = read_stream(&self, root);
    *is_utf16 = self.parser.encoding != YAML_UTF8_ENCODING;
    yaml_event_delete(&self.event);
    yaml_parser_delete(&self.parser);
    return parsed;
}

bool und_yaml_parse(const char *text, und_place origin, und_arena *arena, const und_node **root,
                    und_error *error)
{
    return und_yaml_parse_bytes(text, strlen(text), origin, arena, root, &(bool){}, error);
}
