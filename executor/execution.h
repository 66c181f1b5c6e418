// The state of one run of a plan.
//
// At any time at most one thread owns an execution. Only the owner touches its counters, slots and frames, so they need
// neither locks nor atomics. A node that runs on another thread or finishes later becomes a node task. A finished node
// task goes into the execution's inbox, and whoever finds the execution without an owner at that moment becomes the
// owner.
//
// The run loop is one module that is spread over several files: execution.c, loops.c, nodes.c, parking.c, pieces.c,
// propagate.c, schedule.c, trace.c and transfer.c. They share this state and may call each other, since running a node
// can end a frame, and ending a frame makes further nodes ready. The executor's other files depend one way.
#pragma once

#include "executor/backlog.h"
#include "executor/layout.h"

typedef struct tr_frame tr_frame_t;
typedef struct tr_execution tr_execution_t;

// One iteration of a frame. A single block of memory holds this struct, its activations, its pointers to child frames,
// and the slots in which its nodes' inputs wait.
typedef struct tr_iteration {
  tr_tensor_t *slots;
  tr_frame_t *frame;
  tr_frame_t **children;
  struct tr_iteration *next;
  uint64_t number;
  int32_t outstanding;  // Counts the nodes that are ready or running, and the child frames.
  int32_t not_yet_run;
  tr_node_activation_t activations[];
} tr_iteration_t;

typedef enum { TR_HELD_NOTHING, TR_HELD_DEAD, TR_HELD_LIVE } tr_held_state_t;

// What a frame keeps for a node across iterations. For a constant Enter, that is its value. For a NextIteration, it is
// a value that waits until another iteration may start. For an Exit, it is whether a dead or a live tensor has come.
typedef struct {
  tr_tensor_t value;
  tr_held_state_t state;
} tr_held_t;

// One run of a loop, or the root frame that holds all nodes outside loops.
struct tr_frame {
  tr_list_t link;  // In the execution's list of live frames, or in its pool's list of spare ones.
  const tr_plan_frame_t *def;
  struct tr_frame_pool *pool;
  tr_iteration_t *parent;
  tr_iteration_t *oldest;
  tr_iteration_t *newest;
  uint64_t id;
  uint64_t iterations_started;
  int32_t live_iterations;
  int32_t pending_enters;
  bool has_waiting_values;
  tr_held_t held[];
};

// The memory of finished frames and iterations of one loop, kept for reuse.
typedef struct tr_frame_pool {
  tr_list_t frames;
  tr_iteration_t *iterations;
} tr_frame_pool_t;

// A node whose kernel is offloaded to another thread or is asynchronous, or a receive that waits.
typedef struct tr_node_task {
  tr_call_t call;
  tr_work_t work;
  tr_execution_t *execution;
  tr_node_activation_t *activation;
  struct tr_node_task *next;  // Links it into a batch, the inbox or the list of spare node tasks.
  tr_status_t status;
  tr_timing_t timing;
  uint32_t waits_bit;  // From tr_waits_add.
  int retry_count;     // How often it has found no room while no save was under way.
  bool is_pooled;
  bool ends_batch;
  bool reads_references;  // It only reads the node's references, and the node is then ready again.
  tr_tensor_t outputs[];  // The kernel's scratch space follows.
} tr_node_task_t;

// A queue of activations, first in first out.
typedef struct {
  tr_node_activation_t *first;
  tr_node_activation_t **end;
} tr_activation_queue_t;

struct tr_execution {
  tr_activation_queue_t ready;
  tr_call_t call;  // For the kernels that the owner runs. Its outputs are empty between nodes.
  tr_plan_t *plan;
  tr_run_t run;
  bool is_observed;  // The run is traced, or measured for the cost model.
  bool is_measured;
  int clock_check_countdown;  // How many more nodes may run before the clock is read again.
  int32_t root_sends_left;
  int32_t node_task_count;
  int32_t batches_in_flight;
  tr_backlog_t expensive;  // Ready nodes that were found too expensive to run at once.
  tr_backlog_t cheap;      // Under the cost model: ready nodes that are cheap, but let the quick ones go first.
  tr_backlog_t sends;      // Under the cost model: sends of large tensors, which cross a link one after another.
  tr_list_t frames;
  tr_frame_pool_t *pools;  // One for each frame of the plan.
  tr_node_task_t *spare_node_tasks;
  // For each send in a loop, the bytes of its window that it has spent (rendezvous/credit.h).
  size_t *credits;
  tr_stream_t *pinned_stream;  // Under the inline policy: the stream that runs all its nodes.
  tr_work_t resumption;
  tr_execution_t *next_spare;
  _Atomic(tr_node_task_t *) inbox;  // Finished node tasks, newest first, or TR_UNOWNED.
};

// The value of the inbox while nobody owns the execution. It is only compared, and never followed.
#define TR_UNOWNED(execution) ((tr_node_task_t *)(void *)(execution))

// Takes one of the plan's spare executions, or makes a new one. Returns NULL if there is no memory.
tr_execution_t *tr_execution_acquire(tr_plan_t *plan);

// Drops whatever the run has left behind, and keeps the memory for another run of the plan.
void tr_execution_recycle(tr_execution_t *execution);

void tr_execution_destroy_spares(tr_plan_t *plan);

// Consumes `status`. Fails the step in the name of `node`, which may be NULL.
void tr_execution_fail(tr_execution_t *execution, const tr_plan_node_t *node, tr_status_t status);

// Sets up the kernel call of the activation's node. On failure it fails the step and returns NULL.
tr_node_task_t *tr_node_task_create(tr_execution_t *execution, tr_node_activation_t *activation, size_t scratch_size);
void tr_node_task_destroy(tr_node_task_t *node_task);

static inline void tr_activation_queue_init(tr_activation_queue_t *activations) {
  *activations = (tr_activation_queue_t){NULL, &activations->first};
}

static inline void tr_activation_queue_push(tr_activation_queue_t *activations, tr_node_activation_t *activation) {
  activation->next = NULL;
  *activations->end = activation;
  activations->end = &activation->next;
}

static inline tr_node_activation_t *tr_activation_queue_pop(tr_activation_queue_t *activations) {
  tr_node_activation_t *activation = activations->first;
  if (activation && !(activations->first = activation->next)) activations->end = &activations->first;
  return activation;
}

static inline tr_iteration_t *tr_activation_iteration(tr_node_activation_t *activation) {
  return TR_CONTAINER_OF(activation - activation->index, tr_iteration_t, activations);
}

static inline void tr_call_bind(tr_call_t *call, const tr_plan_node_t *node, tr_iteration_t *iteration) {
  call->inputs = iteration->slots + node->first_slot;
  call->input_count = node->input_count;
  call->output_count = node->output_count;
  call->state = node->state;
  call->def = node->def;
}
