// The limits that Linux's control groups set, in version 1, version 2, or a mix of them.
#pragma once

#include <stdint.h>

// INT64_MAX where there is no limit.
typedef struct {
  int64_t memory;
  int64_t cores;  // Rounded up.
} tr_cgroup_limits_t;

// The least that a process's groups and those above them allow. `membership` is a file such as /proc/self/cgroup, and
// `root` is the folder in or under which the hierarchies are mounted.
tr_cgroup_limits_t tr_cgroup_limits(const char *membership, const char *root);
