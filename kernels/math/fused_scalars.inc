// Runs a program on inputs of one element. `memory` has room for every slot.
static void TR_FN(run_scalars)(const tr_fused_program_t *program, const tr_tensor_t *inputs, void *memory, void *out) {
  TR_T *slots = memory;
  for (int32_t k = 0; k < program->input_count; k++) slots[k] = *(const TR_T *)tr_tensor_data(&inputs[k]);
  // A chain passes its value on in a machine register, since a trip through memory takes longer than an op.
  TR_T value = 0;
  const tr_instruction_t *end = program->instructions + program->count;
  for (const tr_instruction_t *at = program->instructions; at < end; at++) {
    TR_T a = at->is_previous & 1 ? value : slots[at->operands[0]];
    TR_T b = at->is_previous & 2 ? value : slots[at->operands[1]];
    switch (at->shortcut) {
      case TR_INLINE_ADD: value = a + b; break;
      case TR_INLINE_SUBTRACT: value = a - b; break;
      case TR_INLINE_MULTIPLY: value = a * b; break;
      case TR_INLINE_DIVIDE: value = a / b; break;
      case TR_INLINE_MAXIMUM: value = TR_LARGER(a, b); break;
      case TR_INLINE_MINIMUM: value = TR_SMALLER(a, b); break;
      default:
        program->ops[at->op].loop.run(
            &(tr_stretch_t){&slots[at->result], {&slots[at->operands[0]], &slots[at->operands[1]]}, .count = 1});
        value = slots[at->result];
    }
    slots[at->result] = value;
  }
  *(TR_T *)out = value;
}
