#include "tensor/elements.h"

#include "base/alloc.h"

void tr_elements_retain_all(const tr_tensor_t *tensor) {
  if (!tr_dtype_in(tensor->dtype, TR_OBJECTS)) return;
  for (int64_t i = 0; i < tensor->count; i++) tr_retain(tr_tensor_object(tensor, i));
}

void tr_tensor_set_object(tr_tensor_t *tensor, int64_t index, tr_object_t *object) {
  tr_release(tr_tensor_object(tensor, index));
  ((tr_object_t **)tensor->data)[index] = object;
}

tr_status_t tr_tensor_of_object(tr_dtype_t dtype, tr_object_t *object, tr_tensor_t *out_tensor) {
  *out_tensor = (tr_tensor_t){0};
  tr_status_t status = object ? tr_tensor_create(NULL, dtype, TR_SCALAR, out_tensor) : tr_out_of_memory();
  if (status) {
    tr_release(object);
  } else {
    tr_tensor_set_object(out_tensor, 0, object);
  }
  return status;
}

static void destroy_string(tr_object_t *object) { tr_free(object); }

tr_string_t *tr_string_create(size_t size) {
  static const tr_class_t type = {"string", destroy_string};
  tr_string_t *string = size < SIZE_MAX / 2 ? tr_alloc(sizeof *string + size + 1) : NULL;
  if (!string) return NULL;
  tr_object_init(&string->object, &type);
  string->size = size;
  string->data[size] = '\0';
  return string;
}

static tr_object_t *copy_string(tr_str_t text) {
  tr_string_t *string = tr_string_create(text.size);
  if (string && text.size) memcpy(string->data, text.data, text.size);
  return (tr_object_t *)string;
}

tr_status_t tr_tensor_set_string(tr_tensor_t *tensor, int64_t index, tr_str_t text) {
  tr_object_t *string = text.size ? copy_string(text) : NULL;
  if (text.size && !string) return tr_out_of_memory();
  tr_tensor_set_object(tensor, index, string);
  return TR_OK;
}

tr_status_t tr_tensor_of_string(tr_str_t text, tr_tensor_t *out_tensor) {
  return tr_tensor_of_object(TR_STRING, copy_string(text), out_tensor);
}

size_t tr_tensor_uncounted_bytes(const tr_tensor_t *tensor) {
  if (!(tensor->flags & TR_TENSOR_BUFFERED)) return 0;
  size_t size = tr_tensor_bytes(tensor) < TR_MIN_COUNTED_SIZE ? tr_tensor_bytes(tensor) + TR_BUFFER_ALIGNMENT : 0;
  for (int64_t i = 0; tensor->dtype == TR_STRING && i < tensor->count; i++) size += tr_tensor_string(tensor, i).size;
  return size;
}

// Copies `text` and a zero to `*space`, and advances it.
static const char *stash(char **space, tr_str_t text) {
  char *copy = *space;
  if (text.size) memcpy(copy, text.data, text.size);
  copy[text.size] = '\0';
  *space += text.size + 1;
  return copy;
}

static void destroy_handle(tr_object_t *object) {
  tr_release(((tr_handle_t *)object)->binding);
  tr_free(object);
}

tr_handle_t *tr_handle_create(const char *device, const char *container, const char *name, const char *type_name) {
  static const tr_class_t type = {"handle", destroy_handle};
  tr_handle_t *handle =
      tr_alloc(sizeof *handle + strlen(device) + strlen(container) + strlen(name) + strlen(type_name) + 4);
  if (!handle) return NULL;
  tr_object_init(&handle->object, &type);
  char *space = (char *)(handle + 1);
  handle->device = stash(&space, tr_str(device));
  handle->container = stash(&space, tr_str(container));
  handle->name = stash(&space, tr_str(name));
  handle->type_name = stash(&space, tr_str(type_name));
  handle->binding = NULL;
  return handle;
}

static void destroy_variant(tr_object_t *object) {
  tr_variant_t *variant = (tr_variant_t *)object;
  for (int64_t i = 0; i < variant->count; i++) tr_tensor_release(&variant->items[i]);
  tr_release(variant->local_state);
  tr_storage_deinit(&variant->storage);
  tr_free(variant);
}

tr_variant_t *tr_variant_create(const char *type_name, tr_str_t metadata, int64_t count) {
  static const tr_class_t type = {"variant", destroy_variant};
  tr_variant_t *variant = tr_alloc(sizeof *variant + strlen(type_name) + metadata.size + 2);
  if (!variant) return NULL;
  *variant = (tr_variant_t){0};
  tr_object_init(&variant->object, &type);
  char *space = (char *)(variant + 1);
  variant->metadata = (tr_str_t){stash(&space, metadata), metadata.size};
  variant->type_name = stash(&space, tr_str(type_name));
  tr_status_t status = tr_variant_resize(variant, NULL, count);
  if (!status) return variant;
  tr_status_free(status);
  tr_free(variant);
  return NULL;
}

tr_status_t tr_variant_resize(tr_variant_t *variant, tr_memory_t *memory, int64_t count) {
  TR_TRY(tr_storage_reserve(&variant->storage, memory, count, sizeof(tr_tensor_t)));
  variant->items = variant->storage.items;
  for (int64_t i = count; i < variant->count; i++) tr_tensor_release(&variant->items[i]);
  variant->count = count;
  return TR_OK;
}

tr_status_t tr_variant_set_item(tr_variant_t *variant, int64_t index, tr_tensor_t *item) {
  for (int64_t i = 0; item->dtype == TR_VARIANT && i < item->count; i++) {
    const tr_variant_t *inner = (const tr_variant_t *)tr_tensor_object(item, i);
    int depth = inner ? inner->depth + 1 : 0;
    TR_REQUIRE(depth < TR_MAX_VARIANT_DEPTH, "variants are nested more than %d deep", TR_MAX_VARIANT_DEPTH);
    variant->depth = TR_MAX(variant->depth, depth);
  }
  tr_tensor_release(&variant->items[index]);
  tr_tensor_move(item, &variant->items[index]);
  return TR_OK;
}

tr_status_t tr_tensor_own_variant(tr_memory_t *memory, tr_tensor_t *tensor, int64_t index, tr_variant_t **out_variant) {
  const tr_variant_t *shared = *out_variant = (tr_variant_t *)tr_tensor_object(tensor, index);
  if (tr_is_sole_owner(&shared->object)) return TR_OK;
  tr_variant_t *copy = tr_variant_create(shared->type_name, shared->metadata, 0);
  tr_status_t status = copy ? tr_variant_resize(copy, memory, shared->count) : tr_out_of_memory();
  if (status) {
    tr_release((tr_object_t *)copy);
    return status;
  }
  for (int64_t i = 0; i < shared->count; i++) tr_tensor_share(&shared->items[i], &copy->items[i]);
  copy->depth = shared->depth;
  tr_tensor_set_object(tensor, index, &copy->object);
  *out_variant = copy;
  return TR_OK;
}
