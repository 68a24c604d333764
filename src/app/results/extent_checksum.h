/* Checksums of the values in a result file. A killed run keeps writing after its last checkpoint,
 * but only over fill values. The checksum of an unfinished stage therefore has a bitmap of the
 * words that differed from the fill value, and the other words are reset before verification. */
#ifndef UND_RESULTS_EXTENT_CHECKSUM_H
#define UND_RESULTS_EXTENT_CHECKSUM_H

#include "app/io/blob_file.h"

#include <stdint.h>
#include <stdio.h>

/* A dataset is checksummed in segments of this size, and a shorter last one. */
enum { UND_SEGMENT_BYTES = 1 << 18 };

/* The bytes of an unwritten dataset repeat these two words. */
typedef struct und_fill_pattern {
    uint32_t words[2];
} und_fill_pattern;

/* Appends the record of a segment to `records`. `fill` is nullptr if the segment cannot change. */
void und_segment_write_record(FILE *records, const uint32_t *words, size_t size,
                              const und_fill_pattern *fill);

/* Consumes one record from `records`, resets the words that were unwritten when it was made, and
 * returns whether the segment then has its checksum. */
bool und_segment_restore(und_blob *records, uint32_t *words, size_t size);

#endif
