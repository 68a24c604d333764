/* Runs the examples of the README and the manual, and checks their links. */
#include "harness/files.h"
#include "harness/subprocess.h"

#include <ctype.h>
#include <glob.h>
#include <libgen.h>
#include <string.h>
#include <unistd.h>

static bool has_prefix(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

/* A YAML block is saved under the name in its first line, as in "# back.yaml". A block without a
 * name is a fragment. */
static void save_experiment(const char *block)
{
    if (has_prefix(block, "# "))
        write_text(FORMAT("%.*s", (int)strcspn(block + 2, ":\n"), block + 2), block);
}

/* Returns the number of lines that invoked the program. */
static size_t run_commands(char *block)
{
    size_t count = 0;
    for (char *line = strtok_r(block, "\n", &block); line; line = strtok_r(nullptr, "\n", &block)) {
        line[strcspn(line, "#")] = '\0';
        const char *invocation = has_prefix(line, "build/") ? line + strlen("build/") : line;
        if (!has_prefix(invocation, "undiffuse "))
            continue;
        process_result run = run_program(invocation + strlen("undiffuse "));
        set_test_context("%s\n%s", line, run.stderr_text);
        CHECK(run.status == UND_OK);
        count++;
    }
    return count;
}

static size_t run_page_examples(const char *page)
{
    size_t command_count = 0;
    char *remaining_text = FORMAT("%s", read_text(FORMAT("%s/%s", TEST_SOURCE_ROOT, page)));
    for (char *fence = strstr(remaining_text, "```"); fence;
         fence = strstr(remaining_text, "```")) {
        char *block = fence + strcspn(fence, "\n") + 1;
        char *end = strstr(block, "```");
        if (!end)
            abort_test("a code block has no closing fence", page, 0);
        *end = '\0';
        remaining_text = end + strlen("```");
        if (has_prefix(fence, "```yaml"))
            save_experiment(block);
        else if (has_prefix(fence, "```sh"))
            command_count += run_commands(block);
    }
    return command_count;
}

static void test_readme_commands_succeed()
{
    CHECK(run_page_examples("README.md") >= 2);
    CHECK_CONTAINS(read_text("samplers.html"), "variance");
}

static void test_tutorial_commands_succeed()
{
    CHECK(run_page_examples("docs/tutorial.md") >= 10);
}

static void test_every_page_has_an_example_that_succeeds()
{
    /* The tutorial has its own test, and the others describe no feature. */
    const char *const skipped_pages = "/architecture.md /performance.md /reference.md /tutorial.md";
    glob_t pages = {};
    CHECK(glob(TEST_SOURCE_ROOT "/docs/*.md", 0, nullptr, &pages) == 0);
    for (size_t i = 0; i < pages.gl_pathc; i++) {
        const char *name = strrchr(pages.gl_pathv[i], '/');
        if (strstr(skipped_pages, name))
            continue;
        const size_t command_count = run_page_examples(FORMAT("docs%s", name));
        set_test_context("docs%s", name);
        CHECK(command_count > 0);
    }
    globfree(&pages);
}

/* GitHub's anchor for a heading: lowercase, with hyphens for spaces and no other punctuation. */
static const char *make_anchor(const char *heading)
{
    char *anchor = FORMAT("%.*s", (int)strcspn(heading, "\n"), heading);
    char *end = anchor;
    for (const char *c = anchor; *c; c++) {
        if (*c == ' ')
            *end++ = '-';
        else if (isalnum((unsigned char)*c) || *c == '-' || *c == '_')
            *end++ = (char)tolower((unsigned char)*c);
    }
    *end = '\0';
    return anchor;
}

static bool has_anchor(const char *page_text, const char *anchor)
{
    for (const char *line = strstr(page_text, "\n##"); line; line = strstr(line + 1, "\n##"))
        if (strcmp(make_anchor(line + strspn(line, "\n# ")), anchor) == 0)
            return true;
    return strstr(page_text, FORMAT("<a id=\"%s\">", anchor)) != nullptr;
}

/* `link` points after the opening parenthesis of a Markdown link in the file `page`. */
static void check_link(const char *page, const char *link)
{
    const int path_length = (int)strcspn(link, "#)");
    const char *target =
        path_length ? FORMAT("%s/%.*s", dirname(FORMAT("%s", page)), path_length, link) : page;
    set_test_context("%.*s in %s", (int)strcspn(link, ")"), link, page);
    if (CHECK(access(target, F_OK) == 0) && link[path_length] == '#') {
        const char *anchor = link + path_length + 1;
        CHECK(has_anchor(read_text(target), FORMAT("%.*s", (int)strcspn(anchor, ")"), anchor)));
    }
}

static void test_relative_link_targets_exist()
{
    glob_t pages = {};
    glob(TEST_SOURCE_ROOT "/*.md", 0, nullptr, &pages);
    glob(TEST_SOURCE_ROOT "/docs/*.md", GLOB_APPEND, nullptr, &pages);
    for (size_t i = 0; i < pages.gl_pathc; i++) {
        for (const char *link = strstr(read_text(pages.gl_pathv[i]), "]("); link;
             link = strstr(link, "](")) {
            link += strlen("](");
            if (!has_prefix(link, "http"))
                check_link(pages.gl_pathv[i], link);
        }
    }
    globfree(&pages);
}

SUITE(documentation, TEST(test_readme_commands_succeed), TEST(test_tutorial_commands_succeed),
      TEST(test_every_page_has_an_example_that_succeeds), TEST(test_relative_link_targets_exist))
