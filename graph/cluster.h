// Describes the tasks of a cluster, and parses the names of their devices.
#pragma once

#include "base/arena.h"
#include "base/buf.h"

typedef struct {
  const char *job;
  int32_t index;
  const char *name;     // Such as "/job:ps/replica:0/task:1".
  const char *device;   // The task's name followed by "/device:CPU:0".
  const char *address;  // "host:port".
} tr_task_t;

// The tasks of a cluster, sorted by job and then by index. A task's "position" is its place in `tasks`. A cluster does
// not change once it is parsed.
typedef struct {
  tr_arena_t arena;
  TR_VECTOR(tr_task_t) tasks;
} tr_cluster_t;

// Parses a spec such as "ps=HOST:PORT,HOST:PORT;worker=7@HOST:PORT". A task without an explicit index gets the index
// after that of the previous task in its job, or 0 if it is the first. Call tr_cluster_deinit whatever the result.
tr_status_t tr_cluster_parse(const char *spec, tr_cluster_t *out_cluster);
void tr_cluster_deinit(tr_cluster_t *cluster);

// Builds a spec for tr_cluster_parse from names and addresses that have not been checked. A zeroed writer is empty.
typedef struct {
  tr_buf_t spec;  // Once a task has been added, `spec.data` is a C string.
  size_t job_offset;
  int64_t next_index;
} tr_cluster_writer_t;

void tr_cluster_writer_deinit(tr_cluster_writer_t *writer);
#define TR_AUTO_CLUSTER_WRITER TR_CLEANUP(tr_cluster_writer_deinit) tr_cluster_writer_t

// Adds a task. The tasks of one job must be added one after another, but their indices may come in any order. Repeated
// tasks are refused only later, by tr_cluster_parse.
tr_status_t tr_cluster_writer_add(tr_cluster_writer_t *writer, const char *job, int32_t index, const char *address);

// Gives the position of a task that is written in the form "ps:1".
tr_status_t tr_cluster_find(const tr_cluster_t *cluster, const char *task, int32_t *out_position);

// Splits an address of the form "HOST:PORT" or "[IPV6]:PORT", and fails for any other form. The port may be 0.
tr_status_t tr_address_split(tr_str_t address, tr_str_t *out_host, int32_t *out_port);

// A parsed device name, in which any part may be unspecified: "/job:ps/task:1", "/cpu:0", "/device:GPU:*". An
// unspecified string is empty, and an unspecified number is -1.
typedef struct {
  tr_str_t job;
  tr_str_t type;
  int32_t replica;
  int32_t task;
  int32_t id;
} tr_device_spec_t;

#define TR_ANY_DEVICE ((tr_device_spec_t){.replica = -1, .task = -1, .id = -1})

// The parsed spec borrows its strings from `name`.
tr_status_t tr_device_spec_parse(const char *name, tr_device_spec_t *out_spec);

// Fills the unspecified parts of `spec` from `other`. Returns false if the two disagree on a part. That part of `spec`
// stays as it was.
bool tr_device_spec_merge(tr_device_spec_t *spec, const tr_device_spec_t *other);

bool tr_device_spec_matches_task(const tr_device_spec_t *spec, const tr_task_t *task);
bool tr_device_spec_matches_cpu(const tr_device_spec_t *spec);
