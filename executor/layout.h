// The arrays of a compiled plan. Apart from the estimates, which are atomic, they never change.
#pragma once

#include "executor/plan.h"
#include "graph/passes/frames.h"

enum {
  TR_EDGE_IS_LAST_USE = 1,  // The tensor may be moved along it.
  TR_EDGE_TO_MERGE = 2,     // A data edge that may lose to another.
  TR_EDGE_IGNORES_DEATH = 4,
  TR_EDGE_TO_EXIT = 8,  // Its only input. It is dead in nearly every iteration, which takes no run of it to note.
  TR_EDGE_TO_NEXT_ITERATION = 16,  // Its only input, from a kernel. A live tensor goes on with no run of it either.
};

// Activations and slots are numbered within the frame that the edge leads into.
typedef struct {
  int32_t activation;
  int32_t slot;
  uint16_t port;
  uint8_t dtype;
  uint8_t flags;
} tr_edge_t;

// What an iteration knows of one node. `pending` counts the inputs still to come, under these two flags.
#define TR_ACTIVATION_DEAD (UINT32_C(1) << 31)
#define TR_ACTIVATION_MERGED (UINT32_C(1) << 30)
#define TR_ACTIVATION_COUNT_MASK (TR_ACTIVATION_MERGED - 1)

typedef struct tr_activation {
  uint32_t pending;
  int32_t index;
  const struct tr_plan_node *node;
  union {
    struct tr_activation *next;  // Once it is ready.
    int64_t undecided_inputs;    // Before that, of a Merge: the data inputs that may yet come alive.
  };
} tr_activation_t;

// What running a node needs, in one cache line.
typedef struct tr_plan_node {
  const tr_kernel_def_t *def;
  void *state;
  const tr_edge_t *edges;  // Data edges, then control edges.
  struct tr_node_details *details;
  int32_t data_edge_count;
  int32_t edge_count;
  int32_t first_slot;
  int32_t input_count;
  int32_t output_count;
  int32_t held;              // Of an Enter, an Exit or a NextIteration: its place in the loop's held values, or -1.
  _Atomic float quick_work;  // A kernel with less work than this is run without a look at the clock.
  uint8_t role;
  bool handles_references;
  bool is_plain_kernel;  // Synchronous, not blocking, with no references and no strings among its inputs.
} tr_plan_node_t;

typedef struct tr_node_details {
  const char *name;
  const char *op_name;
  const char **input_names;
  const tr_type_t *input_types;
  int32_t index;  // In the plan's nodes.
  int32_t frame;
  int32_t output_frame;
  bool owns_state;
  bool passes_references;  // An Identity leaves the reading of a reference to its consumers, as TensorFlow's does.
  const tr_tensor_t *constants;  // The outputs of a constant that runs as a node.
  const char *unfed_message;     // Of a placeholder.
  uint64_t edge;                 // Of a send or a receive; the index of an _Arg or a _Retval.
  tr_route_t route;
  const char *tensor_name;  // These two say to people what a send or a receive carries, and to or from whom.
  const char *other_task;
  int32_t credit;  // Of a send in a loop: its place among the step's credits. Otherwise -1.

  // Estimates. Relaxed: a stale one only makes for a worse schedule.
  _Atomic float nanos_per_work;
  _Atomic float nanos;
  _Atomic float accumulated_nanos;
  _Atomic float remote_nanos;
} tr_node_details_t;

typedef TR_VECTOR(const tr_plan_node_t *) tr_plan_nodes_t;

typedef struct {
  tr_plan_node_t *nodes;
  tr_activation_t *initial_activations;
  tr_tensor_t *initial_slots;  // Constants are in place; the rest is empty.
  int32_t node_count;
  int32_t slot_count;
  int32_t child_count;
  int32_t place_in_parent;
  int32_t enter_count;
  int32_t parallel_iterations;
  uint64_t name_hash;
  tr_plan_nodes_t held;  // The constant Enters, then the NextIterations, then the Exits.
  int32_t first_next_iteration;
  int32_t first_exit;
} tr_plan_frame_t;

typedef struct {
  float nanos;  // In all, over the timed runs.
  uint32_t timed_runs;
  uint64_t runs;
} tr_sample_t;

typedef struct {
  atomic_uint step_count;  // Relaxed.
  atomic_bool is_taken;    // Whoever sets it may use the fields below.
  atomic_bool is_stale;    // Relaxed. A remote cost has changed.
  atomic_int window_left;  // Relaxed, as a hint for those who have not taken the model.
  tr_sample_t *samples;    // By node, for the step that is being measured.
  float *step_nanos;       // By node: the least time that a step of the window spent on it.
  float total_nanos;
} tr_cost_model_t;

struct tr_plan {
  tr_arena_t arena;
  tr_plan_options_t options;
  tr_plan_node_t *nodes;  // Frame by frame.
  int32_t node_count;
  tr_plan_frame_t *frames;
  int32_t frame_count;
  tr_ints_t sources;  // The activations that are ready when a step starts.
  tr_plan_nodes_t root_sends;
  tr_index_t sends_by_edge;
  int32_t credit_count;
  int32_t max_output_count;
  TR_VECTOR(tr_tensor_t *) constants;
  tr_cost_model_t model;

  tr_mutex_t mutex;  // Guards the spare executions.
  struct tr_execution *spare;
  int spare_count;
};

static inline const tr_plan_node_t *tr_edge_target(const tr_plan_t *plan, const tr_plan_node_t *node, int32_t edge) {
  return &plan->frames[node->details->output_frame].nodes[node->edges[edge].activation];
}
