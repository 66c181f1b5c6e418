#include "device/cgroup.h"

#include "tests/io/files/scratch.h"

#define FILES(...) ((const char *const[]){__VA_ARGS__, NULL})
#define UNLIMITED "9223372036854771712\n"

// `files` are paths and their contents by turns.
static void assert_limits(const char *membership, const char *const *files, int64_t memory, int64_t cores) {
  test_write_file("membership", tr_str(membership));
  for (; *files; files += 2) {
    tr_path_t path;
    assert_ok(tr_path_make(tr_str("fs/"), files[0], &path));
    assert_ok(tr_file_write_all(&(tr_files_t){0}, &path, tr_str(files[1])));
  }
  tr_cgroup_limits_t limits = tr_cgroup_limits("membership", "fs");
  assert_int_equal(limits.memory, memory);
  assert_int_equal(limits.cores, cores);
}

static void version_2_gives_the_least_limits_on_the_way_up(TR_UNUSED void **state) {
  assert_limits("0::/a/b\n",
                FILES("a/b/memory.max", "max\n", "a/b/cpu.max", "250000 100000\n", "a/memory.max", "4096\n",
                      "a/cpu.max", "max 100000\n", "other/memory.max", "1\n"),
                4096, 3);
}

static void version_1_has_a_path_for_each_controller(TR_UNUSED void **state) {
  assert_limits("7:cpuset:/other\n4:memory:/slurm/job/step\n2:cpu,cpuacct:/c\n1:name=systemd:/other\n",
                FILES("memory/slurm/job/step/memory.limit_in_bytes", UNLIMITED,
                      "memory/slurm/job/memory.limit_in_bytes", "8192\n", "memory/other/memory.limit_in_bytes", "1\n",
                      "cpu,cpuacct/cpu.cfs_quota_us", "-1\n", "cpu,cpuacct/cpu.cfs_period_us", "100000\n",
                      "cpu,cpuacct/c/cpu.cfs_quota_us", "100000\n", "cpu,cpuacct/c/cpu.cfs_period_us", "50000\n"),
                8192, 2);
}

static void a_hybrid_may_have_a_controller_in_each_version(TR_UNUSED void **state) {
  assert_limits("2:cpuacct,cpu:/a\n0::/b\n",
                FILES("cpu/a/cpu.cfs_quota_us", "5000\n", "cpu/a/cpu.cfs_period_us", "100000\n", "unified/b/memory.max",
                      "4096\n"),
                4096, 1);
}

// The container's own group is the top of what is mounted, and it runs containers of its own under "docker".
static void a_container_sees_only_the_end_of_its_path(TR_UNUSED void **state) {
  assert_limits("4:memory:/docker/id\n",
                FILES("memory/memory.limit_in_bytes", UNLIMITED, "memory/docker/memory.limit_in_bytes", "1\n",
                      "memory/memory.stat", "rss 5\nhierarchical_memory_limit 8192\nhierarchical_memsw_limit 9\n"),
                8192, INT64_MAX);
  assert_limits("4:memory:/docker/id/service\n", FILES("memory/service/memory.limit_in_bytes", "4096\n"), 4096,
                INT64_MAX);
}

static void nothing_is_limited_without_cgroups(TR_UNUSED void **state) {
  assert_int_equal(tr_cgroup_limits("absent", "fs").memory, INT64_MAX);
  assert_limits("0::/\n\nnonsense", FILES("memory.max", "", "cpu.max", "5 0\n"), INT64_MAX, INT64_MAX);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      scratch_test(version_2_gives_the_least_limits_on_the_way_up),
      scratch_test(version_1_has_a_path_for_each_controller),
      scratch_test(a_hybrid_may_have_a_controller_in_each_version),
      scratch_test(a_container_sees_only_the_end_of_its_path),
      scratch_test(nothing_is_limited_without_cgroups),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
