// A plan is a graph for one task, compiled for running many times. Thread-safe.
#pragma once

#include "executor/instance.h"
#include "executor/policy.h"
#include "executor/trace.h"
#include "executor/waits.h"
#include "graph/graph.h"
#include "rendezvous/rendezvous.h"

typedef struct tr_plan tr_plan_t;

// What a plan needs to know of the other tasks. It outlives the plan.
typedef struct tr_peers {
  // Called for each send and receive during compilation. It may change the edge's number and its route. On entry the
  // route is local, or the client's for a feed or a fetch.
  tr_status_t (*find_route)(struct tr_peers *peers, const tr_node_t *node, uint64_t *edge, tr_route_t *route);

  // Optional. Tells the sender of an edge how much work waits for it here; see tr_plan_set_remote_cost.
  void (*report_cost)(struct tr_peers *peers, tr_route_t route, uint64_t edge, int64_t nanos);
} tr_peers_t;

// All that this points to outlives the plan.
typedef struct {
  tr_device_t *device;
  tr_resources_t *resources;
  tr_kernel_cache_t *stateful_kernels;
  tr_kernel_cache_t *instance_kernels;  // Optional: a cache for this plan alone, for nodes with TR_INSTANCE_ATTR.
  struct tr_functions *functions;       // Optional.
  tr_peers_t *peers;                    // NULL makes every route local.
  tr_schedule_options_t schedule;
  int max_parallel_nodes;  // Zero for no limit.
} tr_plan_options_t;

// The graph must be pruned and runnable. Call it under the guard of the graph's arena; the plan keeps nothing of it.
// `*out_plan` is set early, and is the caller's to destroy even if this fails or the guard cuts it short.
tr_status_t tr_plan_compile(const tr_graph_t *graph, const tr_plan_options_t *options, tr_plan_t **out_plan);

// No run may be in progress.
void tr_plan_destroy(tr_plan_t *plan);

// The arguments of one run of a plan. All that this points to stays alive until the context finishes.
typedef struct {
  tr_context_t *context;  // Its `fail` must fire its `cancel`, and that must abort the rendezvous.
  tr_rendezvous_t *rendezvous;
  tr_trace_t *trace;        // Optional.
  tr_waits_t *waits;        // Optional.
  const tr_tensor_t *args;  // For _Arg nodes.
  int32_t arg_count;
  tr_tensor_t *results;  // For _Retval nodes. They start empty, and a dead one stays so.
  int32_t result_count;
} tr_run_t;

// Never blocks. Takes a hold on the context, and releases it when no node is left running. Errors go to the
// context's `fail` as soon as they happen.
void tr_plan_run(tr_plan_t *plan, const tr_run_t *run);

// Tells the cost model how much work waits on other tasks for the tensor that is sent on `edge`.
void tr_plan_set_remote_cost(tr_plan_t *plan, uint64_t edge, int64_t nanos);
