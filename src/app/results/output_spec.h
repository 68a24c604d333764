/* A stage's outputs. The stage declares them during planning, so that their size, the sweep layout
 * and each `expect` can be checked before any work, and writes them when it runs. */
#ifndef UND_RESULTS_OUTPUT_SPEC_H
#define UND_RESULTS_OUTPUT_SPEC_H

#include <undiffuse/axis.h>
#include <undiffuse/setup.h>

/* The units of times. */
#define UND_TIME_UNITS "process time"
/* The units of an output that is 1 for yes and 0 for no. */
#define UND_FLAG_UNITS "boolean"

/* The start of the long name of an exact value that no finite number of steps is expected to reach.
 */
#define UND_STEP_LIMIT_PREFIX "small-step limit of "

/* For UND_STRING, see text_output.h. */
typedef enum und_dtype { UND_FLOAT64, UND_FLOAT32, UND_INT64, UND_STRING } und_dtype;

typedef struct und_output {
    const char *name; /* GROUP/NAME for a member of a group of outputs */
    const char *units, *long_name;
    const char *axes[UND_MAX_RANK]; /* names of axes already added; none for a scalar */
    und_dtype dtype;
    bool headline; /* shown in the summary */
    /* Set by und_add_output and by the result writer. */
    size_t rank, shape[UND_MAX_RANK], count;
    struct und_open_dataset *dataset;
} und_output;

/* NAME, NAME_se, and NAME_exact or nullptr. */
typedef struct und_estimate_outputs {
    und_output *value, *se, *exact;
} und_estimate_outputs;

typedef struct und_attribute {
    const char *key, *text;
} und_attribute;

typedef struct und_outputs {
    und_arena *arena;
    size_t axis_count, output_count, attribute_count;
    und_axis *axes;
    und_output **outputs;
    und_attribute *attributes;
} und_outputs;

und_outputs *und_outputs_new(und_arena *arena);

/* Adding an existing axis has no effect. Strings and coordinates must outlive `outputs`. */
void und_add_axis(und_outputs *outputs, und_axis axis);
und_output *und_add_output(und_outputs *outputs, und_output output);
und_estimate_outputs und_add_estimate(und_outputs *outputs, und_output output, bool has_exact);
/* A text attribute of the stage's group. */
void und_add_attribute(und_outputs *outputs, const char *key, const char *text);

/* nullptr if there is none of that name. */
const und_axis *und_find_axis(const und_outputs *outputs, const char *name);
und_output *und_find_output(const und_outputs *outputs, const char *name);

/* Sets the shape of the output, axis or group `name` in `result`, and the values of an axis.
 * Returns false if there is none of that name. */
bool und_outputs_describe(const und_outputs *outputs, const char *name, und_arena *arena,
                          und_result *result);

#endif
