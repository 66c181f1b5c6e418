#include "base/sweep.h"

enum { BATCH_SIZE = 64 };

void tr_table_sweep(const tr_table_t *table, tr_mutex_t *mutex, tr_pick_fn *pick, tr_act_fn *act, void *context) {
  for (size_t count = BATCH_SIZE; count == BATCH_SIZE;) {
    void *batch[BATCH_SIZE];
    count = 0;
    tr_lock(mutex);
    for (tr_entry_t *entry = tr_table_next(table, NULL), *next; entry && count < BATCH_SIZE; entry = next) {
      next = tr_table_next(table, entry);
      if ((batch[count] = pick(entry, context))) count++;
    }
    tr_unlock(mutex);
    for (size_t i = 0; i < count; i++) act(batch[i], context);
  }
}
