/* Any text is either rejected with a message, or parsed, differentiated and evaluated. */
#include <stdlib.h>
#include <undiffuse/formula.h>

enum { DIM = 3, WIDTH = 2 * UND_LANES };

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    und_arena *arena = und_arena_new();
    const char *text = und_format(arena, "%.*s", (int)size, (const char *)bytes);
    und_error error = {};
    const und_formula *formula =
        und_formula_read(und_node_text(arena, text), DIM, true, arena, &error);
    if (formula) {
        und_tile tile = und_tile_new(arena, DIM, WIDTH, (und_noise_key){});
        tile.shared_time = size % 2;
        double *x = und_scratch(&tile, DIM);
        und_normals(&tile.noise, 0, DIM, WIDTH, x);
        und_formula_evaluate(und_formula_with_gradient(formula, arena), &tile, x,
                             und_scratch(&tile, 1 + DIM));
    } else if (error.status != UND_BAD_INPUT || !*error.message) {
        abort();
    }
    und_arena_free(arena);
    return 0;
}
