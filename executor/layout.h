// The arrays of a compiled plan. Apart from the estimates, which are atomic, they never change.
#pragma once

#include "device/constants.h"
#include "executor/plan.h"
#include "graph/passes/frames.h"

enum {
  TR_EDGE_IS_LAST_USE = 1,  // No later edge uses the tensor, so it may be moved along this one.
  TR_EDGE_TO_MERGE = 2,     // A data edge into a Merge, which takes only its first live input.
  // A control edge that leaves its target alive even if its source is dead.
  TR_EDGE_IGNORES_DEATH = 4,
  // The only input of an Exit. It is dead in nearly every iteration, and that is noted without running the Exit.
  TR_EDGE_TO_EXIT = 8,
  // The only input of a NextIteration, from a kernel. A live tensor goes on without running the NextIteration.
  TR_EDGE_TO_NEXT_ITERATION = 16,
};

// Activations and slots are numbered within the frame that the edge leads into.
typedef struct {
  int32_t activation;
  int32_t slot;
  uint16_t port;
  uint8_t dtype;
  uint8_t flags;
} tr_edge_t;

// The flags in an activation's `pending`. DEAD says that the node has a dead input, and MERGED that a Merge has made
// its choice.
#define TR_ACTIVATION_DEAD (UINT32_C(1) << 31)
#define TR_ACTIVATION_MERGED (UINT32_C(1) << 30)
#define TR_ACTIVATION_COUNT_MASK (TR_ACTIVATION_MERGED - 1)

// The state of one node in one iteration. The low bits of `pending` count the inputs that are still to come.
typedef struct tr_node_activation {
  uint32_t pending;
  int32_t index;
  const struct tr_plan_node *node;
  union {
    struct tr_node_activation *next;  // Once the node is ready: the next one in its queue.
    int64_t undecided_inputs;         // Until a Merge is ready: the data inputs that may still turn out live.
  };
} tr_node_activation_t;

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
  int32_t held;  // For an Enter, an Exit or a NextIteration: its index among the frame's held values, or -1.
  _Atomic float quick_work;  // A kernel with less work than this is run without a look at the clock.
  uint8_t role;
  bool handles_references;
  bool is_plain_kernel;  // Its kernel is synchronous and does not block, and no input is a reference or a string.
} tr_plan_node_t;

// What a node needs less often than its tr_plan_node_t.
typedef struct tr_node_details {
  const char *name;
  const char *op_name;
  const char **input_names;
  const tr_type_t *input_types;
  int32_t index;  // Its position among the plan's nodes.
  int32_t frame;
  int32_t output_frame;
  bool owns_state;
  bool is_pure;             // Its kernel changes nothing, so it may be run again.
  bool passes_references;   // An Identity leaves the reading of a reference to its consumers, as TensorFlow's does.
  int32_t in_place_inputs;  // How many of its first inputs it reads in place, if they are references.
  const tr_tensor_t *constants;  // The outputs of a constant that runs as a node.
  const char *unfed_message;     // For a placeholder: the error with which running it fails.
  uint64_t edge;                 // For a send or a receive: its edge's number. For an _Arg or a _Retval: its index.
  tr_route_t route;
  tr_dtype_t dtype_in_pieces;  // For a send or a receive whose tensor may cross in pieces. Otherwise TR_NO_DTYPE.
  const char *tensor_name;     // For messages: the tensor that a send or a receive carries.
  const char *other_task;      // For messages: the task at the other end of a send or a receive.
  int32_t credit;              // For a send in a loop: its index among the execution's credits. Otherwise -1.

  // The cost model's estimates. They are read and written relaxed, since a stale one only makes for a worse schedule.
  _Atomic float nanos_per_work;
  _Atomic float accumulated_nanos;
  _Atomic float remote_nanos;
} tr_node_details_t;

typedef TR_VECTOR(const tr_plan_node_t *) tr_plan_nodes_t;

typedef struct {
  tr_plan_node_t *nodes;
  tr_node_activation_t *initial_activations;
  tr_tensor_t *initial_slots;  // The slots of constant inputs are filled, and the others are empty.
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
  float nanos;  // The total of the timed runs.
  uint32_t timed_runs;
  uint64_t runs;
} tr_sample_t;

typedef struct {
  atomic_uint step_count;  // Relaxed.
  atomic_bool is_taken;    // Whoever sets this may use `samples`, `step_nanos` and `total_nanos`.
  atomic_bool is_stale;    // Relaxed. A remote cost has changed.
  atomic_int window_left;  // Steps left to measure. Relaxed: it is only a hint for those who have not taken the model.
  tr_sample_t *samples;    // By node, for the step that is being measured.
  float *step_nanos;       // By node: the least time that a step of the window spent on it.
  float total_nanos;
} tr_cost_model_t;

struct tr_plan {
  tr_arena_t arena;
  tr_plan_options_t options;
  tr_plan_node_t *nodes;  // Sorted by frame.
  int32_t node_count;
  tr_plan_frame_t *frames;
  int32_t frame_count;
  tr_ints_t sources;  // The activations that are ready when a step starts.
  tr_plan_nodes_t root_sends;
  tr_index_t sends_by_edge;
  int32_t credit_count;
  int32_t max_output_count;
  TR_VECTOR(tr_tensor_t *) constants;
  TR_VECTOR(tr_constant_t *) shared_constants;
  tr_cost_model_t model;

  tr_mutex_t mutex;  // Guards `spare` and `spare_count`.
  struct tr_execution *spare;
  int spare_count;
};

static inline const tr_plan_node_t *tr_edge_target(const tr_plan_t *plan, const tr_plan_node_t *node, int32_t edge) {
  return &plan->frames[node->details->output_frame].nodes[node->edges[edge].activation];
}
