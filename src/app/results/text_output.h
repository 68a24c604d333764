/* An output of type UND_STRING holds the stage's `samples` as text, spelled with the labels of the
 * axis `symbol`. Its strings lie outside its extent, where a checkpoint cannot copy them, so the
 * writer derives them when the stage ends. */
#ifndef UND_RESULTS_TEXT_OUTPUT_H
#define UND_RESULTS_TEXT_OUTPUT_H

#include "app/results/output_spec.h"

/* Both outputs are open, with the shapes [rows] and [rows][length]. */
bool und_text_output_derive(const und_output *text, const und_output *samples,
                            const und_axis *symbols);

#endif
