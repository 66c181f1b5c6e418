// The tasks of a cluster, and the names of their devices.
#pragma once

#include "base/arena.h"
#include "base/buf.h"

typedef struct {
  const char *job;
  int32_t index;
  const char *name;     // "/job:ps/replica:0/task:1"
  const char *device;   // The name, then "/device:CPU:0".
  const char *address;  // "host:port"
} tr_task_t;

// Immutable once parsed. The tasks are sorted by job, then by index.
typedef struct {
  tr_arena_t arena;
  TR_VECTOR(tr_task_t) tasks;
} tr_cluster_t;

// Reads "ps=HOST:PORT,HOST:PORT;worker=7@HOST:PORT". A task without an index follows the one before it, from 0.
// Call tr_cluster_deinit whatever the result.
tr_status_t tr_cluster_parse(const char *spec, tr_cluster_t *out_cluster);
void tr_cluster_deinit(tr_cluster_t *cluster);

// Writes a spec for tr_cluster_parse from names and addresses that nobody has checked. Start from a zeroed one.
typedef struct {
  tr_buf_t spec;  // Once a task has been added, `spec.data` is a C string.
  size_t job_offset;
  int64_t next_index;
} tr_cluster_writer_t;

void tr_cluster_writer_deinit(tr_cluster_writer_t *writer);
#define TR_AUTO_CLUSTER_WRITER TR_CLEANUP(tr_cluster_writer_deinit) tr_cluster_writer_t

// Add a job's tasks one after another, in any order. It is the parser that refuses repeats.
tr_status_t tr_cluster_writer_add(tr_cluster_writer_t *writer, const char *job, int32_t index, const char *address);

// Finds the position of a task that is written as "ps:1".
tr_status_t tr_cluster_find(const tr_cluster_t *cluster, const char *task, int32_t *out_position);

// Checks the form "HOST:PORT" or "[IPV6]:PORT". The port may be 0.
tr_status_t tr_address_split(tr_str_t address, tr_str_t *out_host, int32_t *out_port);

// A device name, any part of which may be left open: "/job:ps/task:1", "/cpu:0", "/device:GPU:*".
typedef struct {
  tr_str_t job;  // These two are empty where open.
  tr_str_t type;
  int32_t replica;  // These three are -1 where open.
  int32_t task;
  int32_t id;
} tr_device_spec_t;

#define TR_ANY_DEVICE ((tr_device_spec_t){.replica = -1, .task = -1, .id = -1})

// The spec borrows from `name`.
tr_status_t tr_device_spec_parse(const char *name, tr_device_spec_t *out_spec);

// Fills the open parts of `spec` from `other`. Returns false if they disagree on a part, which then stays as it was.
bool tr_device_spec_merge(tr_device_spec_t *spec, const tr_device_spec_t *other);

bool tr_device_spec_matches_task(const tr_device_spec_t *spec, const tr_task_t *task);
bool tr_device_spec_matches_cpu(const tr_device_spec_t *spec);
