// _FusedElementwise: many elementwise ops in one node, with exactly the results of the separate ops.
//
// Instruction i applies op_names[i] to operands[2i] and operands[2i + 1], of which the second is -1 for a unary op.
// An operand k below N is input k; any other is the result of instruction k - N. The last result is the output.
#include "base/alloc.h"
#include "kernels/math/driver.h"
#include "kernels/math/extremes.h"
#include "kernels/math/family.h"
#include "kernels/math/program.h"

#define TR_TEMPLATE "kernels/math/fused_scalars.inc"
#define TR_EACH TR_EACH_NATIVE_FLOATS
#include "kernels/common/each_dtype.h"

enum {
  STACK_BYTES = 24 << 10,  // For registers. They should fit the first-level cache.
  MAX_TILE_BYTES = 4 << 10,
  MIN_TILE_BYTES = 256,
};

// Memory for one run of a program: on the stack if that is enough.
typedef struct {
  _Alignas(64) char stack[STACK_BYTES];
  tr_tensor_t heap;
} workspace_t;

TR_ALWAYS_INLINE tr_status_t workspace_init(workspace_t *space, const tr_call_t *call, int64_t size,
                                            char **out_memory) {
  space->heap = (tr_tensor_t){0};
  if (size > STACK_BYTES) TR_TRY(tr_tensor_create(tr_call_memory(call), TR_UINT8, TR_SHAPE(size), &space->heap));
  *out_memory = size > STACK_BYTES ? tr_tensor_data(&space->heap) : space->stack;
  return TR_OK;
}

static tr_status_t compute_scalars(tr_call_t *call, const tr_tensor_t *whole) {
  const tr_fused_program_t *program = call->state;
  TR_TRY(tr_output_shaped_like(call, whole, whole->dtype));
  workspace_t space;
  char *slots;
  TR_TRY(workspace_init(&space, call, (program->input_count + program->register_count) * sizeof(double), &slots));
  (whole->dtype == TR_FLOAT ? run_scalars_f32 : run_scalars_f64)(program, call->inputs, slots,
                                                                 tr_tensor_data(call->outputs));
  tr_tensor_release(&space.heap);
  return TR_OK;
}

typedef struct {
  const tr_call_t *call;
  _Atomic(tr_status_t) status;  // The first failure of any shard.
} job_t;

// Where a slot's value is for the current tile.
typedef struct {
  char *data;
  bool is_scalar;
} slot_t;

static void run_tile(const tr_fused_program_t *program, slot_t *slots, int64_t count, void *out) {
  const tr_instruction_t *last = &program->instructions[program->count - 1];
  for (const tr_instruction_t *at = program->instructions; at <= last; at++) {
    slot_t a = slots[at->operands[0]];
    slot_t b = slots[at->operands[1]];
    slot_t *result = &slots[at->result];
    result->is_scalar = a.is_scalar & b.is_scalar;
    tr_stretch_t run = {at == last ? out : result->data,
                        {a.data, b.data},
                        result->is_scalar ? 1 : count,
                        a.is_scalar | b.is_scalar << 1,
                        0};
    program->ops[at->op].loop.run(&run);
  }
}

static tr_status_t run_tiles(const tr_call_t *call, int64_t begin, int64_t end) {
  const tr_fused_program_t *program = call->state;
  int32_t slot_count = program->input_count + program->register_count;
  int64_t size = program->ops->operand_sizes[0];
  int64_t slots_bytes = (slot_count * (int64_t)sizeof(slot_t) + 63) & -64;
  int64_t tile_bytes = MAX_TILE_BYTES;
  while (tile_bytes > MIN_TILE_BYTES && slots_bytes + tile_bytes * program->register_count > STACK_BYTES)
    tile_bytes /= 2;
  tile_bytes = TR_MIN(tile_bytes, ((end - begin) * size + 63) & -64);
  workspace_t space;
  char *memory;
  TR_TRY(workspace_init(&space, call, slots_bytes + tile_bytes * program->register_count, &memory));
  slot_t *slots = (slot_t *)memory;
  for (int32_t i = 0; i < program->register_count; i++) {
    slots[program->input_count + i].data = memory + slots_bytes + i * tile_bytes;
  }
  int64_t tile = size == sizeof(float) ? tile_bytes / sizeof(float) : tile_bytes / sizeof(double);
  for (; begin < end; begin += tile) {
    for (int32_t k = 0; k < program->input_count; k++) {
      bool is_scalar = call->inputs[k].rank == 0;
      slots[k] = (slot_t){(char *)tr_tensor_data(&call->inputs[k]) + (is_scalar ? 0 : begin * size), is_scalar};
    }
    run_tile(program, slots, TR_MIN(tile, end - begin), (char *)tr_tensor_data(call->outputs) + begin * size);
  }
  tr_tensor_release(&space.heap);
  return TR_OK;
}

static void run_range(void *context, int64_t begin, int64_t end) {
  job_t *job = context;
  tr_status_t status = run_tiles(job->call, begin, end);
  tr_status_t none = TR_OK;
  if (status && !atomic_compare_exchange_strong(&job->status, &none, status)) tr_status_free(status);
}

static tr_status_t compute_tiles(tr_call_t *call, const tr_tensor_t *whole) {
  const tr_fused_program_t *program = call->state;
  int32_t spare = 0;
  while (spare < call->input_count && !(call->inputs[spare].rank && tr_call_reuse_input(call, spare, 0))) spare++;
  if (spare == call->input_count) TR_TRY(tr_output_shaped_like(call, whole, whole->dtype));
  if ((double)whole->count * program->nanos < TR_UNSHARDED_NANOS) return run_tiles(call, 0, whole->count);
  job_t job = {call, TR_OK};
  tr_call_shard(call, whole->count, program->nanos, run_range, &job);
  return job.status;
}

static tr_status_t run_as_node(tr_call_t *call, const tr_instruction_t *instruction, tr_tensor_t *registers) {
  const tr_fused_program_t *program = call->state;
  tr_tensor_t operands[2];
  for (int k = 0; k < 2; k++) {
    int32_t slot = instruction->operands[k];
    tr_tensor_t *value = slot < call->input_count ? &call->inputs[slot] : &registers[slot - call->input_count];
    if (instruction->is_last_use >> k & 1) {
      tr_tensor_move(value, &operands[k]);
    } else {
      tr_tensor_share(value, &operands[k]);
    }
  }
  tr_elementwise_t *op = &program->ops[instruction->op];
  tr_tensor_t *result = &registers[instruction->result - call->input_count];
  tr_tensor_release(result);
  if (op->loop.arity == 1) tr_tensor_release(&operands[1]);
  tr_call_t node = {operands, result, op->loop.arity, 1, .state = op, .context = call->context};
  tr_status_t status = op->loop.arity == 1 ? tr_unary_compute(&node) : tr_binary_compute(&node);
  tr_tensor_release(&operands[0]);
  tr_tensor_release(&operands[1]);
  return status;
}

static tr_status_t compute_one_by_one(tr_call_t *call) {
  const tr_fused_program_t *program = call->state;
  TR_AUTO_FREE tr_tensor_t *registers = tr_alloc_array(program->register_count, sizeof *registers);
  if (!registers) return tr_out_of_memory();
  tr_status_t status = TR_OK;
  for (int32_t i = 0; i < program->count && !status; i++)
    status = tr_fused_program_blame(program, i, run_as_node(call, &program->instructions[i], registers));
  int32_t last = program->instructions[program->count - 1].result - call->input_count;
  if (!status) tr_tensor_move(&registers[last], call->outputs);
  for (int32_t i = 0; i < program->register_count; i++) tr_tensor_release(&registers[i]);
  return status;
}

// The input with the shape that all have, scalars apart. NULL if there is none.
static const tr_tensor_t *find_whole_input(const tr_call_t *call) {
  const tr_tensor_t *whole = call->inputs;
  for (const tr_tensor_t *input = whole + 1; input < call->inputs + call->input_count; input++) {
    if (input->rank == 0) continue;
    if (whole->rank == 0) whole = input;
    if (!tr_shape_equal(tr_tensor_shape(whole), tr_tensor_shape(input))) return NULL;
  }
  return whole;
}

// Whether an op that does not broadcast may meet a scalar and a tensor that is not one.
static bool may_mix_shapes(const tr_call_t *call) {
  const tr_fused_program_t *program = call->state;
  bool is_scalar[1024];
  if (program->input_count + program->register_count > (int)sizeof is_scalar) {
    for (int32_t k = 0; k < call->input_count; k++) {
      if (call->inputs[k].rank == 0) return true;
    }
    return false;
  }
  for (int32_t k = 0; k < call->input_count; k++) is_scalar[k] = call->inputs[k].rank == 0;
  for (const tr_instruction_t *at = program->instructions; at < program->instructions + program->count; at++) {
    bool a = is_scalar[at->operands[0]];
    bool b = is_scalar[at->operands[1]];
    if (a != b && program->ops[at->op].loop.rule != TR_ANY_OPERANDS) return true;
    is_scalar[at->result] = a && b;
  }
  return false;
}

__attribute__((noinline)) static tr_status_t compute_tensors(tr_call_t *call) {
  const tr_fused_program_t *program = call->state;
  const tr_tensor_t *whole = find_whole_input(call);
  if (!whole || whole->count == 0 || program->has_unused_values ||
      (program->needs_equal_shapes && may_mix_shapes(call))) {
    return compute_one_by_one(call);
  }
  return whole->count == 1 ? compute_scalars(call, whole) : compute_tiles(call, whole);
}

static bool has_only_scalars(const tr_call_t *call) {
  int32_t ranks = 0;
  for (int32_t k = 0; k < call->input_count; k++) ranks |= call->inputs[k].rank;
  return ranks == 0;
}

static tr_status_t compute_fused(tr_call_t *call) {
  return has_only_scalars(call) ? compute_scalars(call, call->inputs) : compute_tensors(call);
}

static double fused_work(const tr_call_t *call) {
  const tr_fused_program_t *program = call->state;
  return (has_only_scalars(call) ? 1 : tr_broadcast_count(call)) * program->nanos * 4 + 8.0 * program->count;
}

static tr_status_t create_fused(const tr_setup_t *setup, void *state) { return tr_fused_program_init(state, setup); }
static void destroy_fused(void *state) { tr_fused_program_deinit(state); }

const tr_kernel_def_t tr_fused_kernels[] = {
    {.signature = "_FusedElementwise(inputs: N*T) -> (output: T); N: int >= 1; T: {float, double}; "
                  "op_names: list(string); operands: list(int); node_names: list(string) = []",
     .state_size = sizeof(tr_fused_program_t),
     .create = create_fused,
     .destroy = destroy_fused,
     .compute = compute_fused,
     .work = fused_work},
    {0},
};
