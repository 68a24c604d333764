/* The schedules and set-up that the continuous-time categorical processes share. */
#ifndef UND_PROCESSES_COMMON_JUMP_PROCESS_H
#define UND_PROCESSES_COMMON_JUMP_PROCESS_H

#include <undiffuse/plugin.h>

typedef struct jump_process {
    int schedule;
} jump_process;

extern const und_param jump_process_params[];

bool create_jump_process(const jump_process *self, bool has_mask_symbol, const und_setup *setup,
                         und_process *process);

#endif
