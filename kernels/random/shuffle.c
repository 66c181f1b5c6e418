// Shuffles along the first axis.
#include "kernels/common/take.h"
#include "kernels/random/family.h"
#include "kernels/random/source.h"

static tr_status_t shuffle(tr_call_t *call) {
  tr_tensor_t *input = &call->inputs[0];
  int64_t rows = input->count > 1 ? tr_tensor_dims(input)[0] : 1;
  tr_draws_t draws = {0};
  TR_TRY(tr_random_stream(call, (uint64_t)(rows - 1 + TR_BLOCK_WORDS - 1) / TR_BLOCK_WORDS, &draws.philox));
  if (rows == 1) {
    tr_tensor_move(input, &call->outputs[0]);
    return TR_OK;
  }

  TR_AUTO_TENSOR permutation = {0};
  TR_TRY(tr_call_int64s(call, rows, &permutation));
  int64_t *order = tr_int64s(&permutation);
  for (int64_t i = 0; i < rows; i++) order[i] = i;
  for (int64_t i = 0; i < rows - 1; i++) {
    int64_t chosen = i + tr_draw_word(&draws) % (rows - i);
    int64_t row = order[chosen];
    order[chosen] = order[i];
    order[i] = row;
  }
  return tr_take_rows(call, input, order, rows, NULL, &call->outputs[0]);
}

static double shuffle_work(const tr_call_t *call) { return 20 * (double)call->inputs[0].count; }

const tr_kernel_def_t tr_random_shuffle_kernels[] = {
    {"stateful RandomShuffle(value: T) -> (output: T); T: type" TR_SEED_ATTRS, TR_RANDOM_OP(.source = TR_FROM_ATTRS),
     .compute = shuffle, .work = shuffle_work},
    {"StatelessShuffle(value: T, " TR_KEY_INPUTS ") -> (output: T); T: type",
     TR_RANDOM_OP(.source = TR_FROM_KEY, .source_input = 1), .compute = shuffle, .work = shuffle_work},
    {0},
};
