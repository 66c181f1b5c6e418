#include "kernels/math/program.h"

#include <inttypes.h>

#include "base/alloc.h"

static tr_shortcut_t shortcut_of(const char *op_name) {
  static const struct {
    const char *op_name;
    tr_shortcut_t shortcut;
  } shortcuts[] = {{"AddV2", TR_INLINE_ADD},      {"Mul", TR_INLINE_MULTIPLY},    {"Sub", TR_INLINE_SUBTRACT},
                   {"RealDiv", TR_INLINE_DIVIDE}, {"Maximum", TR_INLINE_MAXIMUM}, {"Minimum", TR_INLINE_MINIMUM},
                   {"Add", TR_INLINE_ADD},        {"Square", TR_INLINE_MULTIPLY}};
  for (size_t i = 0; i < TR_COUNT_OF(shortcuts); i++) {
    if (strcmp(op_name, shortcuts[i].op_name) == 0) return shortcuts[i].shortcut;
  }
  return TR_CALL_LOOP;
}

static tr_status_t choose_op(tr_fused_program_t *program, const tr_setup_t *setup, tr_str_t name,
                             tr_instruction_t *instruction) {
  char op_name[32] = {0};
  TR_REQUIRE(name.size > 0 && name.size < sizeof op_name && !memchr(name.data, 0, name.size), "'%.*s' is not an op",
             TR_STR_ARGS(name));
  memcpy(op_name, name.data, name.size);
  tr_elementwise_t op;
  TR_TRY(tr_elementwise_init(&op, setup->device->isa, op_name, tr_attr_dtype(setup->node, "T")));
  TR_REQUIRE(op.loop.arity <= 2 && op.result_dtype == op.dtype, "%s is not a unary or binary op from T to T", op_name);
  TR_REQUIRE(!tr_str_consume(&name, "LeakyRelu"), "%s needs an attr, which an instruction cannot carry", op_name);

  int index = 0;
  while (index < program->op_count && program->ops[index].loop.run != op.loop.run) index++;
  if (index == program->op_count) {
    tr_elementwise_t *ops = index <= UINT8_MAX ? tr_realloc(program->ops, (index + 1) * sizeof *ops) : NULL;
    if (!ops) return tr_out_of_memory();
    program->ops = ops;
    ops[program->op_count++] = op;
  }
  instruction->op = index;
  instruction->shortcut = shortcut_of(op_name);
  program->nanos += op.loop.nanos;
  program->needs_equal_shapes |= op.loop.arity == 2 && op.loop.rule != TR_ANY_OPERANDS;
  return TR_OK;
}

// Leaves the operands as the node numbers them.
static tr_status_t read_instruction(tr_fused_program_t *program, const tr_setup_t *setup, int32_t index,
                                    tr_str_t op_name, const int64_t operands[2]) {
  tr_instruction_t *instruction = &program->instructions[index];
  TR_TRY(choose_op(program, setup, op_name, instruction));
  bool is_unary = program->ops[instruction->op].loop.arity == 1;
  TR_REQUIRE(!is_unary || operands[1] == -1, "the second operand of a unary op must be -1, not %" PRId64, operands[1]);
  int32_t known = program->input_count + index;
  for (int k = 0; k < 2; k++) {
    int64_t value = operands[is_unary ? 0 : k];
    TR_REQUIRE(value >= 0 && value < known, "operand %" PRId64 " is not in [0, %d)", value, known);
    instruction->operands[k] = (int32_t)value;
    if (index > 0 && value == known - 1) instruction->is_previous |= 1 << k;
  }
  return TR_OK;
}

// Goes backwards, so that a value takes a register at its last use and gives it up where it is made.
static tr_status_t allocate_registers(tr_fused_program_t *program) {
  int32_t input_count = program->input_count;
  // By value: its slot plus one, or zero until a use is seen.
  TR_AUTO_FREE int32_t *slots = tr_alloc_array(input_count + program->count, sizeof *slots);
  TR_AUTO_FREE int32_t *spare = tr_alloc_array(program->count, sizeof *spare);
  if (!slots || !spare) return tr_out_of_memory();
  int32_t spare_count = 0;
  for (int32_t i = program->count - 1; i >= 0; i--) {
    tr_instruction_t *instruction = &program->instructions[i];
    int32_t values[] = {input_count + i, instruction->operands[1], instruction->operands[0]};
    program->has_unused_values |= i < program->count - 1 && !slots[values[0]];
    for (int k = 0; k < 3; k++) {
      if (slots[values[k]]) continue;
      if (k > 0) instruction->is_last_use |= 1 << (2 - k);
      int32_t slot = values[k];
      if (slot >= input_count) slot = spare_count ? spare[--spare_count] : input_count + program->register_count++;
      slots[values[k]] = slot + 1;
    }
    instruction->result = slots[values[0]] - 1;
    instruction->operands[1] = slots[values[1]] - 1;
    instruction->operands[0] = slots[values[2]] - 1;
    spare[spare_count++] = instruction->result;
  }
  for (int32_t i = 0; i < input_count; i++) program->has_unused_values |= !slots[i];
  return TR_OK;
}

tr_status_t tr_fused_program_init(tr_fused_program_t *program, const tr_setup_t *setup) {
  const tr_attr_list_t *op_names = tr_attr_list(setup->node, "op_names");
  const tr_attr_list_t *operands = tr_attr_list(setup->node, "operands");
  program->input_count = setup->node->inputs.count;
  TR_REQUIRE(op_names->n_s > 0 && op_names->n_s < (size_t)(INT32_MAX - program->input_count) &&
                 operands->n_i == 2 * op_names->n_s,
             "there must be an op, and two operands for each, but there are %zu and %zu", op_names->n_s, operands->n_i);
  program->count = (int32_t)op_names->n_s;
  program->instructions = tr_alloc_array(program->count, sizeof *program->instructions);
  if (!program->instructions) return tr_out_of_memory();
  for (int32_t i = 0; i < program->count; i++) {
    tr_status_t status =
        read_instruction(program, setup, i, tr_str_of_bytes(op_names->s[i]), &operands->i[2 * (size_t)i]);
    if (status) return tr_status_annotate(status, "instruction %d", i);
  }
  const tr_attr_list_t *names = tr_attr_list(setup->node, "node_names");
  for (size_t i = 0; i < names->n_s; i++) {
    tr_buf_append(&program->node_names, names->s[i].data, names->s[i].len);
    tr_buf_append(&program->node_names, "", 1);
  }
  TR_TRY(tr_buf_status(&program->node_names));
  return allocate_registers(program);
}

void tr_fused_program_deinit(tr_fused_program_t *program) {
  tr_free(program->instructions);
  tr_free(program->ops);
  tr_buf_deinit(&program->node_names);
}

tr_status_t tr_fused_program_blame(const tr_fused_program_t *program, int32_t index, tr_status_t status) {
  tr_str_t rest = tr_buf_str(&program->node_names);
  for (int32_t i = 0; status && i < index; i++) tr_str_split(&rest, '\0');
  return rest.size ? tr_node_blame(rest.data, status) : status;
}
