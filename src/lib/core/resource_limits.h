/* The memory and CPU limits of the job, which sysconf and OpenMP do not see. */
#ifndef UND_CORE_RESOURCE_LIMITS_H
#define UND_CORE_RESOURCE_LIMITS_H

#include "lib/core/private_export.h"

/* Each is INFINITY if there is no limit. */
typedef struct und_cgroup_limits {
    double memory_bytes, cpu_count;
} und_cgroup_limits;

/* Returns the tightest limits of this process's cgroups (v1 or v2) and their ancestors. `root` is
 * prepended to the paths under /proc and /sys. */
UND_PRIVATE_API und_cgroup_limits und_read_cgroup_limits(const char *root);

/* Returns the largest size passed to und_check_memory since the previous call. A dry run thus
 * learns of the allocations that components validate but skip. */
UND_PRIVATE_API double und_take_largest_memory_request();

#endif
