/* The context in which a plugin is created: on one thread, before any tile runs. */
#ifndef UNDIFFUSE_SETUP_H
#define UNDIFFUSE_SETUP_H

#include <undiffuse/params.h>

typedef struct und_data und_data;
typedef struct und_process und_process;
typedef struct und_model und_model;
typedef struct und_host und_host;
typedef struct und_target_distribution und_target_distribution;

typedef struct und_setup {
    und_arena *arena; /* outlives the component */
    und_error *error;
    const und_node *node; /* the component or stage as written */
    /* True in a dry run: reject invalid input and fill in the whole component, but skip expensive
     * work, since no callback will run. Data plugins always do all their work. */
    bool rehearsal;
    uint64_t seed; /* seeds the training sets that the `size` key samples */
    /* Components are created in this order, and each can read the earlier ones. */
    const und_data *data;
    const und_process *process;
    const und_model *model;
    /* For models, integrators and guides: the dynamics of the run that will use them. */
    bool reverse;
    double stochasticity; /* NAN if the integrator may choose it */
    const und_host *host;
    /* For a model that is about to be trained: its objective, if the experiment names one. */
    const struct und_objective *objective;
    const und_target_distribution *target; /* for metrics; see metric.h */
    /* For data: return a missing value as NaN and set `has_missing`, instead of rejecting it. A
     * guide sets this on the copy of its setup that creates its observations. */
    bool allows_missing;
    bool has_explicit_steps; /* for integrators: the stage sets `steps`, or lists its grid */
} und_setup;

enum { UND_MAX_RANK = 12 };

/* One output of an earlier stage. */
typedef struct und_result {
    size_t rank, shape[UND_MAX_RANK], count;
    /* nullptr in a dry run if the stage has not run, unless the output is an axis. */
    const double *values;
    /* The stage's data, for interpreting the values; nullptr for another run's result. */
    const und_data *data;
    const und_node *settings; /* the stage as resolved, with its data, process and model */

    /* A group of outputs, such as `weights`, has rank 0, no values, and named members. */
    const char *name;
    size_t member_count;
    struct und_result *members;
} und_result;

/* Returns nullptr if `group` has no member of that name. */
UND_API const und_result *und_result_find_member(const und_result *group, const char *name);

/* The host's implementation of the functions below. */
struct und_host {
    void *self;
    bool (*make)(const und_setup *setup, und_kind kind, const und_node **spec, void *component);
    bool (*read_result)(const und_setup *setup, const char *file, const char *stage,
                        const char *name, und_result *result);
    bool (*note_input)(const und_setup *setup, const char *path);
    void (*report_progress)(const und_setup *setup, double done, double total, const char *unit);
};

/* Creates the component that *spec describes into an und_data, und_process and so on, and points
 * *spec at its description with the defaults filled in. */
UND_API bool und_make(const und_setup *setup, und_kind kind, const und_node **spec,
                      void *component);

/* Reads an output of an earlier stage, at the matching sweep point. `file` names another run's
 * results, or is nullptr for this run's. */
UND_API bool und_read_result(const und_setup *setup, const char *file, const char *stage,
                             const char *name, und_result *result);

/* Registers an input file, so that its checksum is recorded and no output overwrites it. Call it
 * for each file read. */
UND_API bool und_note_input(const und_setup *setup, const char *path);

/* Reports the progress of slow work in `create`, from the thread that called it. It is cheap, and
 * the host displays nothing for short work. `unit` is a string literal, such as "iterations". */
UND_API void und_report_setup_progress(const und_setup *setup, double done, double total,
                                       const char *unit);

/* Fails with UND_BAD_INPUT at the source location of `key`, or of the whole component if `key` is
 * nullptr or absent. Always returns false. */
UND_API bool und_refuse(const und_setup *setup, const char *key, const char *format, ...)
    UND_PRINTF(3);

#endif
