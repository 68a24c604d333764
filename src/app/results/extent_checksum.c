#include "app/results/extent_checksum.h"

#include <limits.h>
#include <string.h>
#include <zlib.h>

enum { MAX_BITMAP_BYTES = UND_SEGMENT_BYTES / sizeof(uint32_t) / CHAR_BIT };

/* The bitmap follows, unless all words or none were written. */
typedef struct segment_record {
    uint32_t checksum, unwritten_count;
    und_fill_pattern fill;
} segment_record;

static size_t get_bitmap_size(const segment_record *record, size_t word_count)
{
    return record->unwritten_count > 0 && record->unwritten_count < word_count
               ? und_divide_up(word_count, CHAR_BIT)
               : 0;
}

static uint32_t compute_checksum(const uint32_t *words, size_t size)
{
    return (uint32_t)crc32_z(0, (const Bytef *)words, size);
}

void und_segment_write_record(FILE *records, const uint32_t *words, size_t size,
                              const und_fill_pattern *fill)
{
    const size_t word_count = size / sizeof *words;
    segment_record record = {.fill = fill ? *fill : (und_fill_pattern){}};
    uint8_t bitmap[MAX_BITMAP_BYTES] = {};
    for (size_t i = 0; fill && i < word_count; i++)
        if (words[i] == fill->words[i % 2]) {
            bitmap[i / CHAR_BIT] |= 1U << i % CHAR_BIT;
            record.unwritten_count++;
        }
    if (record.unwritten_count < word_count)
        record.checksum = compute_checksum(words, size);
    fwrite(&record, sizeof record, 1, records);
    fwrite(bitmap, 1, get_bitmap_size(&record, word_count), records);
}

static const void *consume_bytes(und_blob *blob, size_t size)
{
    const char *bytes = blob->bytes;
    if (size > blob->size)
        return nullptr;
    *blob = (und_blob){bytes + size, blob->size - size};
    return bytes;
}

bool und_segment_restore(und_blob *records, uint32_t *words, size_t size)
{
    const size_t word_count = size / sizeof *words;
    segment_record record;
    const void *record_bytes = consume_bytes(records, sizeof record);
    if (!record_bytes)
        return false;
    memcpy(&record, record_bytes, sizeof record);
    const size_t bitmap_size = get_bitmap_size(&record, word_count);
    const uint8_t *bitmap = consume_bytes(records, bitmap_size);
    if (!bitmap)
        return false;
    for (size_t i = 0; record.unwritten_count && i < word_count; i++)
        if (!bitmap_size || bitmap[i / CHAR_BIT] >> i % CHAR_BIT & 1)
            words[i] = record.fill.words[i % 2];
    return record.unwritten_count == word_count || record.checksum == compute_checksum(words, size);
}
