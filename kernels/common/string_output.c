#include "kernels/common/string_output.h"

#include "base/alloc.h"

enum { MIN_COUNTED_SIZE = 4096 };

// Lies just before a string that counts against a budget.
typedef struct {
  tr_memory_t *memory;
  size_t size;
} charge_t;

tr_status_t tr_memory_check_room(tr_memory_t *memory, size_t size) {
  if (size < MIN_COUNTED_SIZE) return TR_OK;
  TR_TRY(tr_memory_reserve(memory, size));
  tr_memory_unreserve(memory, size);
  return TR_OK;
}

static void destroy_counted(tr_object_t *object) {
  charge_t *charge = (charge_t *)object - 1;
  tr_memory_unreserve(charge->memory, charge->size);
  tr_memory_release(charge->memory);
  tr_free(charge);
}

static tr_status_t create_counted(tr_memory_t *memory, size_t size, tr_string_t **out_string) {
  static const tr_class_t type = {"string", destroy_counted};
  TR_TRY(tr_memory_reserve(memory, size));
  charge_t *charge = size < SIZE_MAX / 2 ? tr_alloc(sizeof *charge + sizeof(tr_string_t) + size + 1) : NULL;
  if (!charge) {
    tr_memory_unreserve(memory, size);
    return tr_out_of_memory();
  }
  *charge = (charge_t){(tr_memory_t *)tr_retain((tr_object_t *)memory), size};
  tr_string_t *string = (tr_string_t *)(charge + 1);
  tr_object_init(&string->object, &type);
  string->size = size;
  string->data[size] = '\0';
  *out_string = string;
  return TR_OK;
}

tr_status_t tr_string_make(tr_memory_t *memory, tr_tensor_t *tensor, int64_t index, size_t size, char **out_bytes) {
  tr_string_t *string = NULL;
  if (size >= MIN_COUNTED_SIZE) {
    TR_TRY(create_counted(memory, size, &string));
  } else {
    string = tr_string_create(size);
  }
  if (!string) return tr_out_of_memory();
  tr_tensor_set_object(tensor, index, &string->object);
  *out_bytes = string->data;
  return TR_OK;
}

tr_status_t tr_string_store(tr_memory_t *memory, tr_tensor_t *tensor, int64_t index, tr_str_t text) {
  if (text.size < MIN_COUNTED_SIZE) return tr_tensor_set_string(tensor, index, text);
  char *bytes;
  TR_TRY(tr_string_make(memory, tensor, index, text.size, &bytes));
  memcpy(bytes, text.data, text.size);
  return TR_OK;
}

tr_status_t tr_string_store_buf(tr_memory_t *memory, tr_tensor_t *tensor, int64_t index, const tr_buf_t *buf) {
  TR_TRY(tr_buf_status(buf));
  return tr_string_store(memory, tensor, index, tr_buf_str(buf));
}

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
