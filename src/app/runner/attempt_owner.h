/* Marks an attempt as running with the empty file OUT.N.running.PID.HOST. This does not depend on
 * locks, which succeed on every node under Lustre's `localflock` and NFS's `nolock`. */
#ifndef UND_RUNNER_ATTEMPT_OWNER_H
#define UND_RUNNER_ATTEMPT_OWNER_H

#include <undiffuse/memory.h>

#define UND_OWNER_SUFFIX ".running."

/* Returns "PID.HOST" for this process. */
const char *und_owner_format_id(und_arena *arena);

/* Creates the marker at `path`, and updates its modification time until `arena` is freed, which
 * deletes it. Sets errno on failure. */
bool und_owner_create_marker(const char *path, und_arena *arena);

/* Whether the process `id`, whose marker is at `path`, may be running. One on another host is
 * presumed dead once its marker has not been updated for ten minutes. */
bool und_owner_is_running(const char *path, const char *id);

#endif
