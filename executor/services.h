// What a task does for its kernels that reaches beyond the step and the device.
#pragma once

#include "executor/kernel.h"
#include "graph/cluster.h"

enum { TR_OWNER_NAME_SIZE = 96 };

// Whom a session's collectives and transfers belong to.
typedef struct {
  uint64_t id;   // Of an isolated session, the same on all its tasks. Zero for one that shares its state.
  uint64_t job;  // If the session is an attempt of a job: a hash of the job's id. Otherwise zero.
  char name[TR_OWNER_NAME_SIZE];
  atomic_bool has_left;  // It is set before the services' locks are taken to remove what the owner has there.
} tr_owner_t;

static inline tr_status_t tr_owner_check_present(const tr_owner_t *owner) {
  return owner->has_left ? tr_error(TR_ABORTED, "%s has ended, or this task has lost its master", owner->name) : TR_OK;
}

// Whoever starts a step puts this in its context, and keeps it alive until the step has ended.
typedef struct tr_services {
  const tr_cluster_t *cluster;  // As the step's session sees it.
  int32_t task;                 // This one's position in it.
  uint64_t session;             // Tells the task's sessions apart.
  struct tr_collectives *collectives;
  struct tr_global_rendezvous *global_rendezvous;
  tr_owner_t owner;
} tr_services_t;

static inline const tr_task_t *tr_services_own_task(const tr_services_t *services) {
  return &services->cluster->tasks.items[services->task];
}

// Within `start`: a digest of the call's iterations in the loops around it. It is zero outside loops, and the same in
// all graphs.
uint64_t tr_call_iteration(const tr_call_t *call);

// The numbers of these two are on the wire.
typedef enum { TR_ALL_REDUCE, TR_ALL_GATHER, TR_BROADCAST_SEND, TR_BROADCAST_RECEIVE } tr_collective_kind_t;
typedef enum { TR_MERGE_MIN, TR_MERGE_MAX, TR_MERGE_MUL, TR_MERGE_ADD } tr_merge_t;

// The arithmetic of an all-reduce, on runs of `count` elements.
typedef struct tr_reducer {
  tr_merge_t merge;
  bool divides;
  // `out` may be `a` or `b`.
  void (*combine)(const struct tr_reducer *reducer, void *out, const void *a, const void *b, int64_t count);
  void (*divide)(const struct tr_reducer *reducer, void *elements, int64_t count, int32_t divisor);
} tr_reducer_t;

// One member's part in a collective.
typedef struct {
  tr_collective_kind_t kind;
  int32_t group_key;
  int32_t group_size;
  int32_t instance_key;
  bool is_within_step;          // All members run in this one step.
  int64_t timeout;              // Zero for none.
  const tr_reducer_t *reducer;  // For an all-reduce. It is borrowed until the call is done.
} tr_collective_t;

typedef struct tr_collectives {
  // Ends `call` as `start` must, with the result as its output. Consumes `value`: the member's input, or for
  // TR_BROADCAST_RECEIVE a new tensor to fill.
  void (*run)(struct tr_collectives *collectives, tr_call_t *call, const tr_collective_t *collective,
              tr_tensor_t *value);
} tr_collectives_t;

typedef struct tr_global_rendezvous {
  // Sends the call's input, or if it has none receives its output, and ends the call as `start` must. `home` is the
  // task whose rendezvous is meant, in the cluster of the call's services.
  void (*transfer)(struct tr_global_rendezvous *rendezvous, tr_call_t *call, const tr_task_t *home, tr_str_t name,
                   tr_dtype_t dtype);

  // A job runs these at each home, before and after all else. Only what it commits stays parked once it has ended.
  // `was_open` says that an earlier attempt of the job has got beyond the first.
  tr_status_t (*open)(struct tr_global_rendezvous *rendezvous, const tr_services_t *services, bool was_open);
  tr_status_t (*commit)(struct tr_global_rendezvous *rendezvous, const tr_services_t *services);
} tr_global_rendezvous_t;
