#include "app/results/extent_checksum.h"
#include "harness/assertions.h"

#include <stdlib.h>
#include <string.h>
#include <undiffuse/noise.h>

enum { WORD_COUNT = 101, TRIAL_COUNT = 20 };

/* The trials range from no written words to all. */
static void test_later_writes_are_undone_and_damage_is_detected()
{
    const und_fill_pattern fill = {{0, 0x7ff80000}};
    for (und_noise noise = {.key = und_noise_key_for(1, "words")}; noise.particle <= TRIAL_COUNT;
         noise.particle++) {
        double uniforms[WORD_COUNT];
        und_particle_uniforms(&noise, 0, WORD_COUNT, uniforms);
        uint32_t saved[WORD_COUNT], later[WORD_COUNT];
        for (uint32_t i = 0; i < WORD_COUNT; i++) {
            later[i] = i + 1;
            saved[i] = uniforms[i] * TRIAL_COUNT < noise.particle ? later[i] : fill.words[i % 2];
        }
        char *bytes;
        size_t size;
        FILE *stream = open_memstream(&bytes, &size);
        und_segment_write_record(stream, saved, sizeof saved, &fill);
        fclose(stream);
        CHECK(und_segment_restore(&(und_blob){bytes, size}, later, sizeof later));
        CHECK(memcmp(saved, later, sizeof saved) == 0);
        CHECK(!und_segment_restore(&(und_blob){bytes, size - 1}, later, sizeof later));
        for (size_t i = 0; i < WORD_COUNT; i++) {
            memcpy(later, saved, sizeof saved);
            later[i] ^= 1;
            const bool is_valid =
                und_segment_restore(&(und_blob){bytes, size}, later, sizeof later);
            CHECK(is_valid == (saved[i] == fill.words[i % 2]));
        }
        free(bytes);
    }
}

SUITE(extent_checksum, TEST(test_later_writes_are_undone_and_damage_is_detected))
