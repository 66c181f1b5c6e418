#include "kernels/common/string_output.h"

#include "base/alloc.h"

tr_status_t tr_call_output_string(tr_call_t *call, int index, const tr_buf_t *buf) {
  TR_TRY(tr_call_output(call, index, TR_STRING, TR_SCALAR));
  return tr_string_store_buf(tr_call_memory(call), &call->outputs[index], 0, buf);
}

tr_status_t tr_call_string_input(const tr_call_t *call, int index, const char *name, tr_str_t *out_text) {
  const tr_tensor_t *input = &call->inputs[index];
  TR_REQUIRE(input->rank == 0, "%s must be a scalar, but has shape %s", name, TR_TENSOR_SHAPE_TEXT(input));
  *out_text = tr_tensor_string(input, 0);
  return TR_OK;
}

tr_status_t tr_attr_keep_string(const tr_node_t *node, const char *name, tr_str_t *out_text) {
  tr_str_t text = tr_attr_string(node, name);
  char *copy = tr_alloc_array(text.size + 1, 1);
  if (!copy) return tr_out_of_memory();
  *out_text = (tr_str_t){memcpy(copy, text.data, text.size), text.size};
  return TR_OK;
}

void tr_kept_string_free(tr_str_t text) { tr_free((void *)text.data); }

double tr_string_work(const tr_call_t *call) {
  enum { WORK_PER_ELEMENT = 100, WORK_PER_BYTE = 8, MAX_MEASURED = 1024 };  // More elements than that are never cheap.
  double work = 0;
  for (int i = 0; i < call->input_count; i++) {
    const tr_tensor_t *input = &call->inputs[i];
    work += WORK_PER_ELEMENT * (double)input->count;
    if (input->dtype != TR_STRING || input->count > MAX_MEASURED) continue;
    for (int64_t j = 0; j < input->count; j++) work += WORK_PER_BYTE * (double)tr_tensor_string(input, j).size;
  }
  return work;
}
