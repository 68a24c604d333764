#include "harness/files.h"

#include <string.h>

const char *get_test_path(const char *name)
{
    return name[0] == '/' ? name : FORMAT("%s/%s", get_test_directory(), name);
}

FILE *create_file(const char *name)
{
    FILE *file = fopen(get_test_path(name), "wb");
    REQUIRE(file, "cannot create %s", name);
    return file;
}

const char *write_bytes(const char *name, const void *bytes, size_t size)
{
    FILE *file = create_file(name);
    bool written = fwrite(bytes, 1, size, file) == size;
    REQUIRE(fclose(file) == 0 && written, "cannot write %s", name);
    return get_test_path(name);
}

const char *write_text(const char *name, const char *text)
{
    return write_bytes(name, text, strlen(text));
}

const char *read_text(const char *name)
{
    FILE *file = fopen(get_test_path(name), "rb");
    REQUIRE(file, "cannot open %s", name);
    fseek(file, 0, SEEK_END);
    size_t size = (size_t)ftell(file);
    fseek(file, 0, SEEK_SET);
    char *text = und_alloc(get_test_arena(), size + 1, 1);
    bool is_complete = fread(text, 1, size, file) == size;
    fclose(file);
    REQUIRE(is_complete, "cannot read %s", name);
    return text;
}
