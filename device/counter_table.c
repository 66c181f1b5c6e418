#include "device/counter_table.h"

#include "base/alloc.h"

typedef struct {
  tr_entry_t entry;  // Its hash is the name.
  uint64_t value;
} counter_t;

void tr_counter_table_deinit(tr_counter_table_t *counters) {
  for (tr_entry_t *entry = tr_table_next(&counters->table, NULL), *next; entry; entry = next) {
    next = tr_table_next(&counters->table, entry);
    tr_free(entry);
  }
  tr_table_deinit(&counters->table);
}

tr_status_t tr_counter_table_add(tr_counter_table_t *counters, uint64_t name, uint64_t amount, uint64_t *out_former) {
  tr_lock(&counters->mutex);
  counter_t *counter = (counter_t *)tr_table_find(&counters->table, name);
  if (!counter && (counter = TR_NEW(counter_t))) tr_table_insert(&counters->table, &counter->entry, name);
  if (counter) {
    *out_former = counter->value;
    counter->value += amount;
  }
  tr_unlock(&counters->mutex);
  return counter ? TR_OK : tr_out_of_memory();
}

void tr_counter_table_list(tr_counter_table_t *counters, tr_buf_t *out_rows) {
  tr_lock(&counters->mutex);
  for (tr_entry_t *entry = NULL; (entry = tr_table_next(&counters->table, entry));) {
    uint64_t row[] = {entry->hash, ((counter_t *)entry)->value};
    tr_buf_append(out_rows, row, sizeof row);
  }
  tr_unlock(&counters->mutex);
}
