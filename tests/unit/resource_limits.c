#include "lib/core/resource_limits.h"
#include "harness/files.h"
#include "harness/subprocess.h"

#include <math.h>

static void create_directories(const char *paths)
{
    CHECK(run_tool("mkdir", FORMAT("-p proc/self %s", paths)).status == 0);
}

static void check_limits(double memory_bytes, double cpu_count)
{
    const und_cgroup_limits limits = und_read_cgroup_limits(get_test_path("."));
    CHECK(limits.memory_bytes == memory_bytes && limits.cpu_count == cpu_count);
}

static void test_cgroup_v2_takes_tightest_ancestor()
{
    check_limits(INFINITY, INFINITY);
    create_directories("sys/fs/cgroup/job/step");
    write_text("proc/self/cgroup", "0::/job/step\n");
    write_text("sys/fs/cgroup/job/step/memory.max", "max\n");
    write_text("sys/fs/cgroup/job/step/cpu.max", "max 100000\n");
    check_limits(INFINITY, INFINITY);
    write_text("sys/fs/cgroup/job/memory.max", "2000000\n");
    write_text("sys/fs/cgroup/job/cpu.max", "150000 100000\n");
    write_text("sys/fs/cgroup/cpu.max", "400000 100000\n");
    check_limits(2e6, 1.5);
}

/* In a container, the listed path need not exist below the mount point. */
static void test_cgroup_v1_reads_each_controller()
{
    create_directories("sys/fs/cgroup/memory/job sys/fs/cgroup/cpu,cpuacct");
    write_text("proc/self/cgroup", "5:memory:/job\n4:cpu,cpuacct:/docker/1\n1:name=systemd:/\n");
    write_text("sys/fs/cgroup/memory/job/memory.limit_in_bytes", "3000000\n");
    write_text("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000\n");
    write_text("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "-1\n");
    check_limits(3e6, INFINITY);
    write_text("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "200000\n");
    check_limits(3e6, 2);
}

SUITE(resource_limits, TEST(test_cgroup_v2_takes_tightest_ancestor),
      TEST(test_cgroup_v1_reads_each_controller))
