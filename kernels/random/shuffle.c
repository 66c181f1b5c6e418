// Shuffles along the first axis.
#include "kernels/common/take.h"
#include "kernels/random/family.h"
#include "kernels/random/source.h"

// Fisher and Yates's method, on rows of at most eight bytes.
TR_ALWAYS_INLINE void shuffle_in_place(tr_draws_t *draws, char *data, int64_t rows, size_t size) {
  for (int64_t left = rows; left > 1; left--, data += size) {
    char *chosen = data + tr_draw_word(draws) % (uint32_t)TR_MIN(left, UINT32_MAX) * size;
    int64_t row;
    memcpy(&row, chosen, size);
    memmove(chosen, data, size);
    memcpy(data, &row, size);
  }
}

static tr_status_t shuffle(tr_call_t *call) {
  tr_tensor_t *input = &call->inputs[0];
  int64_t rows = input->count > 1 ? tr_tensor_dims(input)[0] : 1;
  tr_draws_t draws = {0};
  TR_TRY(tr_random_stream(call, (uint64_t)(rows - 1 + TR_BLOCK_WORDS - 1) / TR_BLOCK_WORDS, &draws.philox));
  if (rows == 1) return tr_forward_input(call);
  size_t row_bytes = tr_tensor_bytes(input) / (size_t)rows;
  if (row_bytes == 4 || row_bytes == 8) {
    TR_TRY(tr_forward_writable(call));
    if (row_bytes == 4) shuffle_in_place(&draws, tr_tensor_data(&call->outputs[0]), rows, 4);
    if (row_bytes == 8) shuffle_in_place(&draws, tr_tensor_data(&call->outputs[0]), rows, 8);
    return TR_OK;
  }

  TR_AUTO_TENSOR permutation = {0};
  TR_TRY(tr_call_int64s(call, rows, &permutation));
  int64_t *order = tr_int64s(&permutation);
  for (int64_t i = 0; i < rows; i++) order[i] = i;
  shuffle_in_place(&draws, (char *)order, rows, sizeof *order);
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
