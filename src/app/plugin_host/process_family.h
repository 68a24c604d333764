/* The `family` of a process that declares `properties`, for plugin source that reads it. */
#ifndef UND_PLUGIN_HOST_PROCESS_FAMILY_H
#define UND_PLUGIN_HOST_PROCESS_FAMILY_H

#include <undiffuse/process.h>

/* Sets `family` to the closest match. If the match is exact, it also clears `properties`, so that a
 * plugin which copies the process and assigns `family` gets that family's properties. */
void und_process_assign_family(und_process *process);

#endif
