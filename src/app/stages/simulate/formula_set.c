#include "app/stages/simulate/formula_set.h"

#include "lib/formula/variable_use.h"

#include <string.h>
#include <undiffuse/data.h>

enum { MAX_NAME_LENGTH = 64, MAX_INTEGRAL_COUNT = 32 };

static bool has_suffix(const char *text, const char *suffix)
{
    const size_t length = strlen(text), suffix_length = strlen(suffix);
    return length >= suffix_length && strcmp(text + length - suffix_length, suffix) == 0;
}

static bool check_name_syntax(const und_formula_set *set, const und_node *name, und_error *error)
{
#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
    static const char *const reserved_suffixes[] = {"_se", "_exact", "_floor", "_bias", "_values"};
    const size_t length = strspn(name->text, LETTERS "0123456789_");
    char description[UND_DESCRIPTION_SIZE];
    if (!strspn(name->text, LETTERS) || name->text[length] || length > MAX_NAME_LENGTH)
        return und_node_refuse(name, error,
                               "record.%s has the name %s; a name starts with a letter, and has at "
                               "most %d letters, digits and underscores",
                               set->key, und_node_describe(name, description), MAX_NAME_LENGTH);
    for (size_t i = 0; i < sizeof reserved_suffixes / sizeof *reserved_suffixes; i++)
        if (has_suffix(name->text, reserved_suffixes[i]))
            return und_node_refuse(name, error,
                                   "record.%s has the name \"%s\", but the suffix %s is reserved "
                                   "for the companions of an output; rename it",
                                   set->key, name->text, reserved_suffixes[i]);
    return true;
}

/* An integral whose name is that of a built-in variable is not a variable. */
static const char **create_variable_names(const und_formula_set *integrals, const und_setup *setup,
                                          size_t *count)
{
    static const char *const prefixes[] = {"x", "score", "denoised"};
    const size_t dim = setup->data->dim;
    const char **names =
        und_take(setup->arena, 3 * dim + 1 + (integrals ? integrals->count : 0), sizeof *names);
    for (*count = 0; *count < 3 * dim; ++*count)
        names[*count] = und_format(setup->arena, "%s%zu", prefixes[*count / dim], *count % dim + 1);
    names[(*count)++] = "log_density";
    for (size_t i = 0; integrals && i < integrals->count; i++) {
        const char *name = integrals->node->keys[i]->text;
        bool is_built_in = !strcmp(name, "t") || !strcmp(name, "e") || !strcmp(name, "pi");
        for (size_t k = 0; k <= 3 * dim; k++)
            is_built_in |= strcmp(name, names[k]) == 0;
        names[(*count)++] = is_built_in ? und_format(setup->arena, "%s_values", name) : name;
    }
    return names;
}

bool und_formula_set_read(und_formula_set *set, const char *key, const und_node *node,
                          const und_formula_set *integrals, const und_setup *setup)
{
    *set = (und_formula_set){.key = key, .node = node, .count = node ? node->count : 0};
    char description[UND_DESCRIPTION_SIZE];
    if (node && node->kind != UND_MAP)
        return und_node_refuse(node, setup->error,
                               "record.%s must map names to formulas, as in {energy: \"x1^2/2\"}, "
                               "not %s",
                               key, und_node_describe(node, description));
    if (!set->count)
        return true;
    if (!integrals && set->count > MAX_INTEGRAL_COUNT)
        return und_node_refuse(node, setup->error,
                               "record.%s has %zu formulas, and the limit is %d; divide them "
                               "between stages",
                               key, set->count, MAX_INTEGRAL_COUNT);
    for (size_t i = 0; i < set->count; i++)
        if (!check_name_syntax(set, node->keys[i], setup->error))
            return false;

    und_node list = *node;
    list.kind = UND_LIST;
    size_t variable_count;
    const char **names = create_variable_names(integrals, setup, &variable_count);
    set->formula =
        und_formula_read_named(&list, variable_count, names, true, setup->arena, setup->error);
    if (!set->formula)
        return false;
    const size_t dim = setup->data->dim;
    set->uses_score = und_formula_uses_coordinates(set->formula, dim, dim);
    set->uses_denoised = und_formula_uses_coordinates(set->formula, 2 * dim, dim);
    set->uses_log_density = und_formula_uses_coordinates(set->formula, 3 * dim, 1);
    return true;
}

bool und_formula_set_check_names(const und_formula_set *set, const und_outputs *outputs,
                                 const und_setup *setup)
{
    for (size_t i = 0; i < set->count; i++) {
        const und_node *name = set->node->keys[i];
        size_t use_count = und_find_axis(outputs, name->text) != nullptr;
        for (size_t k = 0; k < outputs->output_count; k++)
            use_count += strcmp(outputs->outputs[k]->name, name->text) == 0;
        if (use_count > 1)
            return und_node_refuse(name, setup->error,
                                   "record.%s has the name \"%s\", which another output or axis of "
                                   "this stage has; rename it",
                                   set->key, name->text);
    }
    return true;
}
