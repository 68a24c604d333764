#include "app/yaml/yaml.h"

#include <regex.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <yaml.h>

enum { LINE_WIDTH = 100 };

/* Matches the plain scalars that YAML 1.1 or 1.2 resolves to a boolean, a number or a date. */
static const char implicit_type_pattern[] =
    "^(y|n|yes|no|on|off|true|false|=|<<|[-+]?\\.(inf|nan)|[-+]?0[xob][0-9a-f_]+|"
    "[-+]?\\.?[0-9][0-9_.:]*(e[-+]?[0-9]+)?|[0-9]{4}-[0-9]+-[0-9]+([t ].*)?)$";

/* `implicit_types` is nullptr if the scalar may be resolved to any type. */
static void emit_scalar(yaml_emitter_t *emitter, const char *text, const regex_t *implicit_types)
{
    yaml_event_t event;
    bool is_plain = *text && !und_yaml_is_null(text) &&
                    !(implicit_types && regexec(implicit_types, text, 0, nullptr, 0) == 0);
    yaml_char_t *value = (yaml_char_t *)text;
    /* A path on disk need not be UTF-8, and YAML must be. */
    if (!yaml_scalar_event_initialize(&event, nullptr, nullptr, value, -1, is_plain, true,
                                      YAML_ANY_SCALAR_STYLE))
        emit_scalar(emitter, "(not UTF-8)", nullptr);
    else
        yaml_emitter_emit(emitter, &event);
}

static void emit_node(yaml_emitter_t *emitter, const und_node *node, size_t block_depth,
                      const regex_t *implicit_types)
{
    if (node->kind == UND_SCALAR) {
        emit_scalar(emitter, node->text, node->quoted ? implicit_types : nullptr);
        return;
    }
    yaml_event_t event;
    bool is_map = node->kind == UND_MAP;
    bool is_block = is_map && block_depth > 0 && !und_node_get(node, "type");
    if (is_map)
        yaml_mapping_start_event_initialize(&event, nullptr, nullptr, true,
                                            is_block ? YAML_BLOCK_MAPPING_STYLE
                                                     : YAML_FLOW_MAPPING_STYLE);
    else
        yaml_sequence_start_event_initialize(&event, nullptr, nullptr, true,
                                             YAML_FLOW_SEQUENCE_STYLE);
    yaml_emitter_emit(emitter, &event);

    for (size_t i = 0; i < node->count; i++) {
        if (is_map)
            emit_node(emitter, node->keys[i], 0, implicit_types);
        emit_node(emitter, node->items[i], is_block ? block_depth - 1 : 0, implicit_types);
    }

    if (is_map)
        yaml_mapping_end_event_initialize(&event);
    else
        yaml_sequence_end_event_initialize(&event);
    yaml_emitter_emit(emitter, &event);
}

const char *und_yaml_emit(const und_node *root, size_t block_depth, und_arena *arena)
{
    char *text = nullptr;
    size_t size = 0;
    FILE *stream = open_memstream(&text, &size);
    yaml_emitter_t emitter;
    yaml_emitter_initialize(&emitter);
    yaml_emitter_set_output_file(&emitter, stream);
    yaml_emitter_set_unicode(&emitter, true);
    yaml_emitter_set_width(&emitter, LINE_WIDTH);

    yaml_event_t event;
    yaml_stream_start_event_initialize(&event, YAML_UTF8_ENCODING);
    yaml_emitter_emit(&emitter, &event);
    yaml_document_start_event_initialize(&event, nullptr, nullptr, nullptr, true);
    yaml_emitter_emit(&emitter, &event);
    regex_t implicit_types;
    regcomp(&implicit_types, implicit_type_pattern, REG_EXTENDED | REG_ICASE | REG_NOSUB);
    emit_node(&emitter, root, block_depth, block_depth ? &implicit_types : nullptr);
    regfree(&implicit_types);
    yaml_document_end_event_initialize(&event, true);
    yaml_emitter_emit(&emitter, &event);
    yaml_emitter_flush(&emitter);
    yaml_emitter_delete(&emitter);

    fclose(stream);
    und_defer(arena, free, text);
    return text;
}
