// The instructions of a _FusedElementwise node, with their values allocated to registers.
#pragma once

#include "base/buf.h"
#include "executor/kernel.h"
#include "kernels/math/elementwise.h"

// The ops that the interpreter of scalars does itself, rather than call their loops.
typedef enum {
  TR_CALL_LOOP,
  TR_INLINE_ADD,
  TR_INLINE_SUBTRACT,
  TR_INLINE_MULTIPLY,
  TR_INLINE_DIVIDE,
  TR_INLINE_MAXIMUM,
  TR_INLINE_MINIMUM,
} tr_shortcut_t;

// Slots number the node's inputs first, and then the registers.
typedef struct {
  int32_t operands[2];  // Slots. A unary op has the same one twice.
  int32_t result;       // A register's slot, and not that of an operand.
  uint8_t op;           // An index into `ops`.
  uint8_t shortcut;
  uint8_t is_previous;  // Bit k: operand k is the result of the instruction before.
  uint8_t is_last_use;  // Bit k: nothing reads operand k's value afterwards.
} tr_instruction_t;

typedef struct {
  tr_instruction_t *instructions;
  int32_t count;
  int32_t input_count;
  int32_t register_count;
  tr_elementwise_t *ops;  // The distinct ones.
  int op_count;
  tr_buf_t node_names;      // Of the nodes that the instructions were, each ending in a zero. May be empty.
  double nanos;             // Of all the instructions, on one element.
  bool has_unused_values;   // Then an input's shape need not show in the output's.
  bool needs_equal_shapes;  // Some binary op does not broadcast.
} tr_fused_program_t;

// Checks the node's attrs. `program` starts zeroed, and needs tr_fused_program_deinit even after a failure.
tr_status_t tr_fused_program_init(tr_fused_program_t *program, const tr_setup_t *setup);
void tr_fused_program_deinit(tr_fused_program_t *program);

// Consumes `status`, and marks it as that of the node that the instruction was.
tr_status_t tr_fused_program_blame(const tr_fused_program_t *program, int32_t index, tr_status_t status);
