/* The dynamic symbols of libundiffuse and the shipped plugins match the headers. */
#include "app/plugin_host/registry.h"
#include "harness/files.h"
#include "harness/subprocess.h"

#include <glob.h>
#include <regex.h>
#include <string.h>

/* A symbol list is a string with a space before and after each name. */
static bool has_symbol(const char *list, const char *name)
{
    return strstr(list, FORMAT(" %s ", name));
}

/* Returns the next name of a list and advances *cursor, or returns nullptr at the end. */
static const char *take_symbol(const char **cursor)
{
    const char *start = *cursor + strspn(*cursor, " ");
    *cursor = start + strcspn(start, " ");
    return *start ? FORMAT("%.*s", (int)(*cursor - start), start) : nullptr;
}

/* Lists the external functions and objects that the headers declare on an unindented line that
 * starts with `prefix`. */
static const char *list_declarations(const char *header_pattern, const char *prefix)
{
    regex_t other_statement, declared_name;
    regcomp(&other_statement,
            "^([^A-Za-z[]|typedef|static|constexpr|enum|(struct|union) \\w+ ?[{;])",
            REG_EXTENDED | REG_NOSUB);
    regcomp(&declared_name, "\\<(und_\\w+)[[(;]", REG_EXTENDED);
    glob_t headers = {};
    glob(header_pattern, GLOB_BRACE, nullptr, &headers);
    const char *list = " ";
    for (size_t i = 0; i < headers.gl_pathc; i++)
        for (const char *line = read_text(headers.gl_pathv[i]); (line = strchr(line, '\n'));) {
            line++;
            const char *statement = FORMAT("%.*s", (int)strcspn(line, "{;") + 1, line);
            regmatch_t match[2];
            if (strncmp(line, prefix, strlen(prefix)) == 0 &&
                regexec(&other_statement, statement, 0, nullptr, 0) != 0 &&
                !strchr(statement, '{') && regexec(&declared_name, statement, 2, match, 0) == 0)
                list = FORMAT("%s%.*s ", list, match[1].rm_eo - match[1].rm_so,
                              statement + match[1].rm_so);
        }
    globfree(&headers);
    regfree(&other_statement);
    regfree(&declared_name);
    return list;
}

/* Has no prefix, so that it also finds a declaration that lacks UND_API. */
static const char *list_public_declarations()
{
    const char *list = list_declarations(TEST_SOURCE_ROOT "/include/undiffuse/*.h", "");
    CHECK(has_symbol(list, "und_alloc") && has_symbol(list, "und_guidance_params"));
    return list;
}

static const char *list_private_declarations()
{
    return list_declarations(TEST_SOURCE_ROOT "/src/lib/{*,*/*,*/*/*}.h", "UND_PRIVATE_API");
}

/* Omits version nodes, and names that start with an underscore, which belong to the toolchain.
 * Naming the target spares nm from loading its linker plugins. */
static const char *list_symbols(const char *nm_options, const char *path)
{
    process_result run = run_tool(
        "nm", FORMAT("-P --target=default --without-symbol-versions %s %s", nm_options, path));
    REQUIRE(run.status == 0, "nm failed on %s: %s", path, run.stderr_text);
    const char *list = " ";
    for (const char *line = run.stdout_text; *line; line = strchr(line, '\n') + 1) {
        const int length = (int)strcspn(line, " \n");
        if (*line != '_' && line[length] == ' ' && line[length + 1] != 'A')
            list = FORMAT("%s%.*s ", list, length, line);
    }
    return list;
}

static const char *list_library_exports()
{
    return list_symbols("-D --defined-only", TEST_BUILD_ROOT "/.libs/libundiffuse.so");
}

static void check_membership(const char *names, const char *list, bool expected)
{
    CHECK(strlen(names) > 1);
    for (const char *name; (name = take_symbol(&names));)
        check_true(has_symbol(list, name) == expected, name, __FILE__, __LINE__);
}

static void test_library_exports_exactly_its_declarations()
{
    const char *declarations =
        FORMAT("%s%s", list_public_declarations(), list_private_declarations());
    const char *exports = list_library_exports();
    set_test_context("exported, but neither in an installed header nor marked UND_PRIVATE_API");
    check_membership(exports, declarations, true);
    set_test_context("declared, but not exported");
    check_membership(declarations, exports, true);
}

static void test_plugins_export_only_descriptor_and_import_no_private_symbol()
{
    const char *private_symbols = list_private_declarations();
    und_error error;
    und_registry registry;
    REQUIRE_OK(und_registry_open(&registry, nullptr, 0, get_test_arena(), &error), &error);
    CHECK(registry.count > 0);
    for (size_t i = 0; i < registry.count; i++) {
        const char *path = registry.modules[i].path;
        const char *exports = list_symbols("-D --defined-only", path);
        set_test_context("%s exports%s", path, exports);
        CHECK(strcmp(exports, " undiffuse_plugin ") == 0);
        set_test_context("a private symbol that %s imports", path);
        check_membership(private_symbols, list_symbols("-D --undefined-only", path), false);
    }
}

/* The program's definition would silently override the library's. */
static void test_program_redefines_no_library_export()
{
    const char *definitions =
        list_symbols("-g --defined-only", TEST_BUILD_ROOT "/.libs/libprogram.a");
    CHECK(has_symbol(definitions, "und_registry_open"));
    check_membership(list_library_exports(), definitions, false);
}

SUITE(symbol_visibility, TEST(test_library_exports_exactly_its_declarations),
      TEST(test_plugins_export_only_descriptor_and_import_no_private_symbol),
      TEST(test_program_redefines_no_library_export))
