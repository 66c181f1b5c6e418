#include "kernels/common/updates.h"

#include <assert.h>
#include <math.h>

enum {
  DENSE_LAYOUT = 0,              // The layout of a sparse update is the size of its rows.
  COPY_BLOCK_BYTES = 8192,       // Small enough that a block of each slot stays in the first cache.
  MIN_OVERLAID_BYTES = 1 << 20,  // A smaller variable is copied sooner than its rows are looked up.
};

// An update that runs alone holds up all the others, so the more streams there are, the shorter it has to be.
static double max_brief_nanos(const tr_call_t *call) {
  enum { FEW_STREAMS = 4, MANY_STREAMS = 32 };
  int streams = tr_streams_count(call->context->device->streams);
  return (double)TR_BRIEF_NANOS * FEW_STREAMS / TR_MIN(TR_MAX(streams, FEW_STREAMS), MANY_STREAMS);
}

// Updates form a group if they share the stripes, which are those of their first variable.
// A brief update takes the locks exclusively if they are free, which spares it the stripes. Only such an update runs on
// a network thread, because the others may have to wait for a stripe.
tr_status_t tr_variables_lock_to_update(tr_call_t *call, int slot_count, tr_dtype_t dtype, int64_t element_count,
                                        int64_t row_count, tr_locked_variables_t *out_locked) {
  assert(slot_count <= TR_MAX_SLOTS);
  TR_TRY(tr_variables_find(call, 0, slot_count, out_locked));
  tr_locks_t *locks = &out_locked->locks;
  bool is_brief = 0.2 * slot_count * (double)element_count + 5 * (double)row_count <= max_brief_nanos(call);
  if (!is_brief || call->granted || !tr_call_try_lock(call, locks, TR_EXCLUSIVE)) {
    if (tr_thread_kind() == TR_THREAD_NETWORK) return tr_call_move_to_stream(call, locks);
    TR_TRY(tr_call_lock(call, locks, &out_locked->variables[0]->stripes));
  }
  return tr_variables_check(out_locked, dtype);
}

static bool is_exclusive(const tr_locked_variables_t *locked) { return locked->locks.group == TR_EXCLUSIVE; }

static void apply_stripes(void *context, int64_t begin, int64_t end) {
  tr_striped_update_t *update = context;
  update->apply(update, (int)begin, (int)end);
}

static void run_alone(const tr_call_t *call, tr_striped_update_t *update, double nanos) {
  tr_call_shard(call, TR_STRIPE_COUNT, nanos / TR_STRIPE_COUNT, apply_stripes, update);
}

typedef struct {
  tr_stripes_t *stripes;
  tr_striped_update_t *update;
} joined_t;

// The stripes hand out the work themselves, so the range means nothing.
static void advance(void *context, TR_UNUSED int64_t begin, TR_UNUSED int64_t end) {
  const joined_t *joined = context;
  tr_stripes_advance(joined->stripes, joined->update);
}

// How an update gets ready to run beside others. Both functions run under the mutex of the stripes.
typedef struct {
  bool (*is_ready)(const tr_variable_t *variable);  // If a slot is not, the update needs the locks exclusively.
  tr_status_t (*bind)(const tr_call_t *call, const tr_locked_variables_t *locked, tr_striped_update_t *update);
} update_kind_t;

static tr_status_t run_beside_others(tr_call_t *call, tr_locked_variables_t *locked, const update_kind_t *kind,
                                     tr_striped_update_t *update, double nanos) {
  tr_stripes_t *stripes = &locked->variables[0]->stripes;
  tr_lock(&stripes->mutex);
  bool can_join = tr_stripes_can_join_locked(stripes, update);
  for (int i = 0; i < locked->count; i++) can_join &= kind->is_ready(locked->variables[i]);
  tr_status_t status = can_join ? kind->bind(call, locked, update) : TR_OK;
  if (can_join && !status) tr_stripes_join_locked(stripes, update);
  tr_unlock(&stripes->mutex);
  if (!can_join) return tr_call_park(call, &locked->locks, TR_EXCLUSIVE);
  if (status) return tr_call_wait_for_room(call, &locked->locks, status);
  tr_call_shard(call, TR_STRIPE_COUNT, nanos / TR_STRIPE_COUNT, advance, &(joined_t){stripes, update});
  tr_stripes_finish(stripes, update);
  return TR_OK;
}

// The stripes of a dense update are consecutive ranges of elements.
typedef struct {
  tr_striped_update_t striped;
  tr_elements_fn *apply;
  const void *context;
  int64_t count;
  size_t element_size;
  int slot_count;
  char *slots[TR_MAX_SLOTS];
  // For a slot whose buffer was shared, that buffer. The slot has a new one, which this update fills block by block.
  tr_tensor_t formers[TR_MAX_SLOTS];
  bool has_formers;
} dense_t;

static void deinit_dense(dense_t *dense) {
  for (int i = 0; i < dense->slot_count; i++) tr_tensor_release(&dense->formers[i]);
}

static int64_t stripe_start(const dense_t *dense, int stripe) {
  int64_t size = (dense->count / TR_STRIPE_COUNT + TR_CACHE_LINE) / TR_CACHE_LINE * TR_CACHE_LINE;
  return TR_MIN(size * stripe, dense->count);
}

static void apply_dense(tr_striped_update_t *update, int first_stripe, int end_stripe) {
  const dense_t *dense = (dense_t *)update;
  int64_t end = stripe_start(dense, end_stripe);
  int64_t block = dense->has_formers ? (int64_t)(COPY_BLOCK_BYTES / dense->element_size) : end;
  for (int64_t first = stripe_start(dense, first_stripe); first < end; first += block) {
    int64_t count = TR_MIN(block, end - first);
    char *slots[TR_MAX_SLOTS] = {0};
    for (int i = 0; i < dense->slot_count; i++) {
      slots[i] = dense->slots[i] + first * dense->element_size;
      if (!tr_tensor_is_set(&dense->formers[i])) continue;
      memcpy(slots[i], tr_tensor_element(&dense->formers[i], first), count * dense->element_size);
    }
    dense->apply(dense->context, slots, first, count);
  }
}

static bool is_first_of_its_variable(const tr_locked_variables_t *locked, int slot) {
  for (int i = 0; i < slot; i++) {
    if (locked->variables[i] == locked->variables[slot]) return false;
  }
  return true;
}

// Updates that join later find the new buffers, and reach each stripe of them only after this one has filled it.
static tr_status_t bind_dense(const tr_call_t *call, const tr_locked_variables_t *locked, tr_striped_update_t *update) {
  dense_t *dense = (dense_t *)update;
  for (int i = 0; i < locked->count; i++) {
    if (tr_variable_is_writable(locked->variables[i]) || !is_first_of_its_variable(locked, i)) continue;
    TR_TRY(tr_variable_create_buffer(locked->variables[i], tr_call_memory(call), &dense->formers[i]));
    dense->has_formers = true;
  }
  for (int i = 0; i < locked->count; i++) {
    if (tr_tensor_is_set(&dense->formers[i])) tr_variable_swap_buffer(locked->variables[i], &dense->formers[i]);
    dense->slots[i] = tr_tensor_data(tr_locked_value(locked, i));
  }
  return TR_OK;
}

static bool has_no_overlay(const tr_variable_t *variable) { return !variable->overlay; }

tr_status_t tr_update_elements(tr_call_t *call, tr_locked_variables_t *locked, double element_nanos,
                               tr_elements_fn *apply, const void *context) {
  static const update_kind_t kind = {has_no_overlay, bind_dense};
  const tr_tensor_t *value = tr_locked_value(locked, 0);
  double nanos = element_nanos * (double)value->count;
  // It is not zeroed as a whole, since that would show in the time of a counter's increment.
  TR_CLEANUP(deinit_dense) dense_t dense;
  dense.striped = (tr_striped_update_t){
      .apply = apply_dense, .layout = DENSE_LAYOUT, .stripes = UINT64_MAX, .stripe_nanos = nanos / TR_STRIPE_COUNT};
  dense.apply = apply;
  dense.context = context;
  dense.count = value->count;
  dense.element_size = tr_dtype_size(value->dtype);
  dense.slot_count = locked->count;
  dense.has_formers = false;
  for (int i = 0; i < dense.slot_count; i++) dense.formers[i] = (tr_tensor_t){0};
  if (!is_exclusive(locked)) return run_beside_others(call, locked, &kind, &dense.striped, nanos);
  for (int i = 0; i < locked->count; i++) {
    if (locked->variables[i]->overlay) TR_TRY(tr_call_make_writable(call, &locked->locks, locked->variables[i]));
  }
  tr_status_t status = bind_dense(call, locked, &dense.striped);
  if (TR_UNLIKELY(status)) return tr_call_wait_for_room(call, &locked->locks, status);
  run_alone(call, &dense.striped, nanos);
  return TR_OK;
}

// A sparse update deals its rows to the stripes by a hash of their numbers.
typedef struct {
  tr_striped_update_t striped;
  const tr_row_update_t *update;
  tr_row_batch_t batch;
  tr_tensor_t order;
  int64_t starts[TR_STRIPE_COUNT + 1];  // Where each stripe's rows begin in `order`.
} sparse_t;

static void deinit_sparse(sparse_t *sparse) { tr_tensor_release(&sparse->order); }

static void apply_sparse(tr_striped_update_t *update, int first_stripe, int end_stripe) {
  const sparse_t *sparse = (sparse_t *)update;
  tr_row_batch_t batch = sparse->batch;
  batch.begin = sparse->starts[first_stripe];
  batch.end = sparse->starts[end_stripe];
  sparse->update->apply(sparse->update->context, &batch);
}

static tr_row_batch_t whole_batch(const tr_row_update_t *update, tr_dtype_t dtype) {
  return (tr_row_batch_t){.row_bytes = (size_t)update->width * tr_dtype_size(dtype),
                          .rows = tr_tensor_data(update->rows),
                          .operands = update->operands,
                          .end = update->rows->count,
                          .count = update->rows->count};
}

// Narrow rows that share a cache line also share a stripe.
static inline int stripe_of(int64_t row, int neighbour_bits) {
  return (int)((uint64_t)(row >> neighbour_bits) * 0x9e3779b97f4a7c15U >> (64 - TR_STRIPE_BITS));
}

// A counting sort, which keeps the order within each stripe.
static tr_status_t sort_by_stripe(const tr_call_t *call, sparse_t *sparse) {
  tr_row_batch_t *batch = &sparse->batch;
  TR_TRY(tr_tensor_create(tr_call_memory(call), TR_INT64, TR_SHAPE(batch->count), &sparse->order));
  const int64_t *rows = batch->rows, count = batch->count;
  int neighbour_bits = 0;
  while (batch->row_bytes << neighbour_bits < TR_CACHE_LINE) neighbour_bits++;
  int64_t ends[TR_STRIPE_COUNT] = {0}, longest = 0;
  for (int64_t i = 0; i < count; i++) ends[stripe_of(rows[i], neighbour_bits)]++;
  sparse->striped = (tr_striped_update_t){.apply = apply_sparse, .layout = batch->row_bytes};
  for (int stripe = 0; stripe < TR_STRIPE_COUNT; stripe++) {
    longest = TR_MAX(longest, ends[stripe]);
    sparse->striped.stripes |= (tr_stripe_set_t)(ends[stripe] > 0) << stripe;
    sparse->starts[stripe + 1] = sparse->starts[stripe] + ends[stripe];
    ends[stripe] = sparse->starts[stripe];
  }
  sparse->striped.stripe_nanos = sparse->update->row_nanos * (double)longest;
  int64_t *order = tr_tensor_data(&sparse->order);
  for (int64_t i = 0; i < count; i++) order[ends[stripe_of(rows[i], neighbour_bits)]++] = i;
  batch->order = order;
  return TR_OK;
}

static double nanos_of(const tr_row_update_t *update) { return update->row_nanos * (double)update->rows->count; }

// Sorting is worth its cost only if other threads will help, and not for rows that take no longer than sorting them.
static tr_status_t update_rows_alone(const tr_call_t *call, const tr_row_update_t *update,
                                     const tr_row_batch_t *batch) {
  const tr_context_t *context = call->context;
  if (nanos_of(update) < 2 * TR_BRIEF_NANOS || batch->row_bytes < TR_CACHE_LINE || context->max_shard_threads < 2 ||
      !tr_streams_have_idle(context->device->streams)) {
    update->apply(update->context, batch);
    return TR_OK;
  }
  TR_CLEANUP(deinit_sparse) sparse_t sparse = {.update = update, .batch = *batch};
  TR_TRY(sort_by_stripe(call, &sparse));
  run_alone(call, &sparse.striped, nanos_of(update));
  return TR_OK;
}

tr_status_t tr_update_rows_of_tensor(const tr_call_t *call, tr_tensor_t *tensor, const tr_row_update_t *update) {
  tr_row_batch_t batch = whole_batch(update, tensor->dtype);
  batch.slot_count = 1;
  batch.slots[0] = tr_tensor_data(tensor);
  return update_rows_alone(call, update, &batch);
}

static void bind_slots(const tr_locked_variables_t *locked, tr_row_batch_t *batch) {
  batch->slot_count = locked->count;
  for (int i = 0; i < locked->count; i++) {
    batch->slots[i] = tr_tensor_data(tr_locked_value(locked, i));
    batch->overlays[i] = tr_locked_overlay(locked, i);
  }
}

static tr_status_t bind_sparse(TR_UNUSED const tr_call_t *call, const tr_locked_variables_t *locked,
                               tr_striped_update_t *update) {
  bind_slots(locked, &((sparse_t *)update)->batch);
  return TR_OK;
}

// Whether readers share the variable's buffer, and an overlay with these rows would cost much less than a copy.
static bool suits_overlay(const tr_variable_t *variable, const tr_row_batch_t *batch) {
  const tr_tensor_t *value = &variable->value;
  size_t bytes = tr_tensor_bytes(value);
  if (tr_tensor_is_writable(value) || !variable->had_buffer_alone || bytes < MIN_OVERLAID_BYTES ||
      tr_dtype_in(value->dtype, TR_OBJECTS)) {
    return false;
  }
  size_t row_bytes = bytes / (size_t)tr_tensor_dims(value)[0];
  int64_t row_count = batch->count + (variable->overlay ? (int64_t)variable->overlay->rows.count : 0);
  return batch->row_bytes <= row_bytes && tr_overlay_bytes(row_bytes, row_count) < (double)bytes / 2;
}

// Sees to it that the batch's rows can be overwritten. The locks are held exclusively.
static tr_status_t make_rows_writable(tr_call_t *call, tr_locks_t *locks, tr_variable_t *variable,
                                      const tr_row_batch_t *batch) {
  if (!suits_overlay(variable, batch)) return tr_call_make_writable(call, locks, variable);
  TR_TRY(tr_call_expect(call, locks, INFINITY));  // The overlay's table may have to grow.
  if (!variable->overlay) variable->overlay = tr_overlay_create(tr_call_memory(call), &variable->value);
  if (!variable->overlay) return tr_out_of_memory();
  const char *data = tr_tensor_data(&variable->value);
  for (int64_t i = 0; i < batch->count; i++) {
    if (batch->rows[i] < 0) continue;
    tr_status_t status = tr_overlay_add(variable->overlay, data + batch->rows[i] * batch->row_bytes);
    if (status) return tr_call_wait_for_room(call, locks, status);
  }
  return TR_OK;
}

tr_status_t tr_update_rows(tr_call_t *call, tr_locked_variables_t *locked, const tr_row_update_t *update) {
  static const update_kind_t kind = {tr_variable_is_writable, bind_sparse};
  tr_row_batch_t batch = whole_batch(update, tr_locked_value(locked, 0)->dtype);
  if (!batch.count || !batch.row_bytes) return TR_OK;
  if (!is_exclusive(locked)) {
    TR_CLEANUP(deinit_sparse) sparse_t sparse = {.update = update, .batch = batch};
    TR_TRY(sort_by_stripe(call, &sparse));
    return run_beside_others(call, locked, &kind, &sparse.striped, nanos_of(update));
  }
  TR_TRY(tr_call_expect(call, &locked->locks, nanos_of(update)));
  for (int i = 0; i < locked->count; i++)
    TR_TRY(make_rows_writable(call, &locked->locks, locked->variables[i], &batch));
  bind_slots(locked, &batch);
  return update_rows_alone(call, update, &batch);
}
