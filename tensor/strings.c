#include "tensor/strings.h"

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
