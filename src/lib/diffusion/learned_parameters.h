/* Loads the trained parameters of a process: by its own operation, or else as a chain's beta. */
#ifndef UND_DIFFUSION_LEARNED_PARAMETERS_H
#define UND_DIFFUSION_LEARNED_PARAMETERS_H

#include "lib/core/private_export.h"
#include <undiffuse/process.h>

/* Returns the name of the training stage's output that stores them, or nullptr if there are none.
 */
UND_PRIVATE_API const char *und_process_get_learned_output(const und_process *process);

/* `learned` is that output, with its values. */
UND_PRIVATE_API bool und_process_load_learned(und_process *process, const und_result *learned,
                                              bool is_training, const und_setup *setup);

#endif
