/* Recursive descent over
 *
 *     sum     = product {("+" | "-") product}
 *     product = signed {("*" | "/") signed}
 *     signed  = ("+" | "-") signed | atom [("^" | "**") signed]
 *     atom    = number | name | name "(" sum ["," sum] ")" | "(" sum ")"
 */
#include "lib/formula/parser.h"

#include "lib/formula/bytecode.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { EXCERPT_LENGTH = 24 };

static const char whitespace[] = " \t\r\n";
static const char digits[] = "0123456789";
static const char identifier_characters[] =
    "0123456789_abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";

typedef struct formula_parser {
    und_expression_graph *graph;
    const char *cursor;
    size_t depth;
    /* The source of a user's formula, or nullptr for the derivative rule of `rule_node_index`. */
    const und_node *node;
    size_t rule_node_index;
    bool allows_time;
    const char *const *names; /* [graph->dim], in place of x1, x2, ...; or nullptr */
    und_error *error;
    bool failed; /* the input is then treated as exhausted, so callers need not check */
} formula_parser;

UND_PRINTF(3)
static size_t report_error(formula_parser *self, const char *position, const char *format, ...)
{
    if (self->failed || !self->node)
        return UND_ZERO_NODE;
    char message[UND_MESSAGE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);

    und_node error_node = *self->node;
    size_t offset = position - error_node.text;
    error_node.place.column += error_node.quoted + offset;
    if (*position)
        und_node_refuse(&error_node, self->error, "character %zu of the formula, at \"%.*s\": %s",
                        offset + 1, (int)strnlen(position, EXCERPT_LENGTH), position, message);
    else
        und_node_refuse(&error_node, self->error, "at the end of the formula: %s", message);
    self->failed = true;
    self->cursor = "";
    return UND_ZERO_NODE;
}

static bool accept_token(formula_parser *self, const char *token)
{
    self->cursor += strspn(self->cursor, whitespace);
    bool found = strncmp(self->cursor, token, strlen(token)) == 0;
    if (found)
        self->cursor += strlen(token);
    return found;
}

/* Reports a token that follows a complete expression, where `expected` or an operator belongs. */
static void report_unexpected_token(formula_parser *self, const char *expected)
{
    const char *position = self->cursor;
    if (*position == '(' || strspn(position, identifier_characters))
        report_error(self, position, "an operator is missing; write a product with *, as in 2*x1");
    else if (*position == ',')
        report_error(self, position,
                     "expected %s; a decimal point is \".\", and several formulas make a list",
                     expected);
    else
        report_error(self, position, "expected %s, or one of + - * / ^", expected);
}

static size_t parse_sum(formula_parser *self);

static size_t parse_sum_before(formula_parser *self, const char *token)
{
    size_t expression = parse_sum(self);
    if (!accept_token(self, token))
        report_unexpected_token(self, *token == ')' ? "\")\"" : "a comma and a second argument");
    return expression;
}

static size_t parse_number(formula_parser *self)
{
    const char *start = self->cursor;
    const char *end = start + strspn(start, "0123456789._");
    if (*end == 'e' || *end == 'E') {
        const char *exponent = end + 1 + (end[1] == '+' || end[1] == '-');
        if (strspn(exponent, digits))
            end = exponent + strspn(exponent, digits);
    }
    self->cursor = end;
    und_node number = {.text = und_format(self->graph->arena, "%.*s", (int)(end - start), start)};
    double value = 0;
    und_error ignored;
    if (!und_node_real(&number, &value, &ignored))
        return report_error(
            self, start, "\"%s\" is not a finite number; write one like 0.5 or 1e-3", number.text);
    return und_graph_add_leaf(self->graph, UND_OP_CONSTANT, value);
}

static size_t parse_call(formula_parser *self, const char *start, const char *name)
{
    const char *function_names[UND_OP_COUNT];
    size_t function_count = 0;
    for (und_operation operation = 0; operation < UND_OP_COUNT; operation++) {
        const und_operation_info *info = &und_operations[operation];
        if (!info->name)
            continue;
        function_names[function_count++] = info->name;
        if (strcmp(info->name, name) != 0)
            continue;
        size_t a = parse_sum_before(self, info->arity == 2 ? "," : ")");
        size_t b = info->arity == 2 ? parse_sum_before(self, ")") : UND_ZERO_NODE;
        return und_graph_add_operation(self->graph, operation, a, b);
    }
    return report_error(self, start, "unknown function \"%s\"; %s", name,
                        und_suggest(self->graph->arena, name, function_names, function_count));
}

static size_t report_unknown_variable(formula_parser *self, const char *start, const char *name)
{
    size_t dim = self->graph->dim;
    const char *coordinates = dim > 1 ? und_format(self->graph->arena, "x1 to x%zu, ", dim)
                              : dim   ? "x1, "
                                      : "";
    /* Consecutive names that differ only in their number are shown as a range. */
    for (size_t first = 0, end = 1; self->names && first < dim; first = end++) {
        const char *first_name = self->names[first];
        const size_t prefix_length = strcspn(first_name, digits);
        while (end < dim && first_name[prefix_length] &&
               strcspn(self->names[end], digits) == prefix_length &&
               strncmp(self->names[end], first_name, prefix_length) == 0)
            end++;
        const bool is_range = end > first + 1;
        coordinates =
            und_format(self->graph->arena, "%s%s%s%s, ", first ? coordinates : "", first_name,
                       is_range ? " to " : "", is_range ? self->names[end - 1] : "");
    }
    return report_error(self, start, "unknown variable \"%s\"; this formula may use %s%spi and e",
                        name, coordinates, self->allows_time ? "t, " : "");
}

static size_t parse_name(formula_parser *self)
{
    und_expression_graph *graph = self->graph;
    const char *start = self->cursor;
    self->cursor += strspn(start, identifier_characters);
    const char *name = und_format(graph->arena, "%.*s", (int)(self->cursor - start), start);
    bool is_coordinate = name[0] == 'x' && name[1] && !name[1 + strspn(name + 1, digits)];
    size_t number = is_coordinate && !self->names ? strtoul(name + 1, nullptr, 10) : 0;
    for (size_t i = 0; self->names && i < graph->dim; i++)
        number = strcmp(name, self->names[i]) == 0 ? i + 1 : number;

    if (number >= 1 && number <= graph->dim)
        return und_graph_add_leaf(graph, UND_OP_COORDINATE, number - 1);
    if (strcmp(name, "t") == 0 && self->allows_time)
        return und_graph_add_leaf(graph, UND_OP_TIME, 0);
    if (strcmp(name, "pi") == 0 || strcmp(name, "e") == 0)
        return und_graph_add_leaf(graph, UND_OP_CONSTANT, *name == 'e' ? M_E : M_PI);
    if (accept_token(self, "("))
        return parse_call(self, start, name);
    if (self->node)
        return report_unknown_variable(self, start, name);
    const und_expression_node *rule_node = &graph->nodes[self->rule_node_index];
    return *name == 'a' ? rule_node->a : *name == 'b' ? rule_node->b : self->rule_node_index;
}

static size_t parse_atom(formula_parser *self)
{
    if (accept_token(self, "("))
        return parse_sum_before(self, ")");
    if (*self->cursor == '.' || strspn(self->cursor, digits))
        return parse_number(self);
    if (strspn(self->cursor, identifier_characters))
        return parse_name(self);
    return report_error(self, self->cursor, "expected a number, a variable, a function or \"(\"%s",
                        *self->cursor ? "" : "; put a formula that has commas in quotes");
}

static size_t parse_signed(formula_parser *self)
{
    if (self->depth == UND_FORMULA_MAX_DEPTH)
        return report_error(self, self->cursor, "nested more than %d deep; simplify it",
                            UND_FORMULA_MAX_DEPTH);
    self->depth++;
    size_t expression = 0;
    if (accept_token(self, "-")) {
        expression =
            und_graph_add_operation(self->graph, UND_OP_NEGATE, parse_signed(self), UND_ZERO_NODE);
    } else if (accept_token(self, "+")) {
        expression = parse_signed(self);
    } else {
        expression = parse_atom(self);
        if (accept_token(self, "^") || accept_token(self, "**"))
            expression =
                und_graph_add_operation(self->graph, UND_OP_POW, expression, parse_signed(self));
    }
    self->depth--;
    return expression;
}

static size_t parse_product(formula_parser *self)
{
    size_t expression = parse_signed(self);
    for (;;) {
        bool is_multiplication = accept_token(self, "*");
        if (!is_multiplication && !accept_token(self, "/"))
            return expression;
        expression = und_graph_add_operation(self->graph,
                                             is_multiplication ? UND_OP_MULTIPLY : UND_OP_DIVIDE,
                                             expression, parse_signed(self));
    }
}

static size_t parse_sum(formula_parser *self)
{
    size_t expression = parse_product(self);
    for (;;) {
        bool is_addition = accept_token(self, "+");
        if (!is_addition && !accept_token(self, "-"))
            return expression;
        expression =
            und_graph_add_operation(self->graph, is_addition ? UND_OP_ADD : UND_OP_SUBTRACT,
                                    expression, parse_product(self));
    }
}

size_t und_graph_parse_derivative(und_expression_graph *graph, const char *rule, size_t node_index)
{
    return parse_sum(
        &(formula_parser){.graph = graph, .cursor = rule, .rule_node_index = node_index});
}

static size_t parse_formula(formula_parser *self)
{
    for (const char *position = self->cursor; *position; position++)
        if ((*position < ' ' || *position > '~') && !strchr(whitespace, *position))
            return report_error(self, position,
                                "invalid byte 0x%02x; formulas are plain ASCII, as in -pi*x1^2",
                                (unsigned char)*position);
    size_t expression = parse_sum(self);
    if (*self->cursor)
        report_unexpected_token(self, "the end");
    return expression;
}

const und_formula *und_formula_read(const und_node *node, size_t dim, bool allows_time,
                                    und_arena *arena, und_error *error)
{
    return und_formula_read_named(node, dim, nullptr, allows_time, arena, error);
}

const und_formula *und_formula_read_named(const und_node *node, size_t dim,
                                          const char *const *names, bool allows_time,
                                          und_arena *arena, und_error *error)
{
    size_t count = node->kind == UND_LIST ? node->count : 1;
    if (!count || count > UND_FORMULA_MAX_VALUES) {
        und_node_refuse(node, error, "expected from 1 to %d formulas, not %zu",
                        UND_FORMULA_MAX_VALUES, count);
        return nullptr;
    }
    und_expression_graph graph = und_graph_new(dim, arena);
    size_t *output_nodes = und_alloc(arena, count, sizeof *output_nodes);
    size_t length = 0;
    for (size_t i = 0; i < count; i++) {
        const und_node *item = node->kind == UND_LIST ? node->items[i] : node;
        if (item->kind != UND_SCALAR) {
            char description[UND_DESCRIPTION_SIZE];
            und_node_refuse(item, error, "expected a formula, such as \"x1 - x1^3\", not %s",
                            und_node_describe(item, description));
            return nullptr;
        }
        length += strlen(item->text);
        if (length > UND_FORMULA_MAX_LENGTH) {
            und_node_refuse(item, error,
                            "the formula is over %d characters long; write a plugin instead",
                            UND_FORMULA_MAX_LENGTH);
            return nullptr;
        }
        formula_parser self = {.graph = &graph,
                               .cursor = item->text,
                               .node = item,
                               .allows_time = allows_time,
                               .names = names,
                               .error = error};
        output_nodes[i] = parse_formula(&self);
        if (self.failed)
            return nullptr;
    }
    return und_formula_compile(&graph, output_nodes, count);
}
