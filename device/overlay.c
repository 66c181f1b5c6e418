#include "device/overlay.h"

#include "base/alloc.h"
#include "tensor/save_copies.h"

typedef struct {
  tr_entry_t entry;
  char data[];
} row_t;

// This includes the row's share of the table's buckets.
static size_t counted_bytes(size_t row_bytes) { return sizeof(row_t) + row_bytes + 2 * sizeof(tr_entry_t *); }

double tr_overlay_bytes(size_t row_bytes, int64_t row_count) {
  return (double)counted_bytes(row_bytes) * (double)row_count;
}

tr_overlay_t *tr_overlay_create(tr_memory_t *memory, const tr_tensor_t *base) {
  tr_overlay_t *overlay = TR_NEW(tr_overlay_t);
  if (!overlay) return NULL;
  overlay->base = tr_tensor_data(base);
  overlay->base_owner = base->owner;
  overlay->row_bytes = tr_tensor_bytes(base) / (size_t)tr_tensor_dims(base)[0];
  overlay->memory = tr_memory_retain(memory);
  return overlay;
}

void tr_overlay_destroy(tr_overlay_t *overlay) {
  if (!overlay) return;
  for (tr_entry_t *entry = tr_table_next(&overlay->rows, NULL), *next; entry; entry = next) {
    next = tr_table_next(&overlay->rows, entry);
    tr_free(entry);
  }
  if (overlay->save_copies) tr_memory_count_save_copy(overlay->memory, -(ptrdiff_t)overlay->save_copies);
  tr_memory_unreserve(overlay->memory, overlay->rows.count * counted_bytes(overlay->row_bytes));
  tr_memory_release(overlay->memory);
  tr_table_deinit(&overlay->rows);
  tr_free(overlay);
}

tr_status_t tr_overlay_add(tr_overlay_t *overlay, const char *address) {
  size_t number = (size_t)(address - overlay->base) / overlay->row_bytes;
  if (tr_table_find(&overlay->rows, number)) return TR_OK;
  size_t size = counted_bytes(overlay->row_bytes);
  bool is_for_save = tr_buffer_is_held(overlay->base_owner);
  tr_memory_set_need(is_for_save ? TR_NEED_SAVE_COPY : TR_NEED_CAN_WAIT);
  tr_status_t status = tr_memory_reserve(overlay->memory, size);
  tr_memory_set_need(TR_NEED_AT_ONCE);
  TR_TRY(status);
  row_t *row = tr_alloc(sizeof *row + overlay->row_bytes);
  if (!row) {
    tr_memory_unreserve(overlay->memory, size);
    return tr_out_of_memory();
  }
  if (is_for_save) {
    overlay->save_copies += size;
    tr_memory_count_save_copy(overlay->memory, (ptrdiff_t)size);
  }
  memcpy(row->data, overlay->base + number * overlay->row_bytes, overlay->row_bytes);
  tr_table_insert(&overlay->rows, &row->entry, number);
  return TR_OK;
}

char *tr_overlay_look_up(const tr_overlay_t *overlay, const char *address) {
  size_t offset = (size_t)(address - overlay->base);
  row_t *row = (row_t *)tr_table_find(&overlay->rows, offset / overlay->row_bytes);
  return row ? row->data + offset % overlay->row_bytes : (char *)address;
}

void tr_overlay_fold(const tr_overlay_t *overlay, char *data) {
  for (tr_entry_t *entry = NULL; (entry = tr_table_next(&overlay->rows, entry));) {
    memcpy(data + entry->hash * overlay->row_bytes, ((row_t *)entry)->data, overlay->row_bytes);
  }
}
