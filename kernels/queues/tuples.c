#include "kernels/queues/tuples.h"

#include "base/alloc.h"
#include "kernels/common/batch.h"
#include "kernels/common/strided.h"

static size_t tuple_size(int count) { return sizeof(tr_tuple_t) + (size_t)count * sizeof(tr_tensor_t); }

tr_tuple_t *tr_tuple_create(tr_memory_t *memory, int count) {
  tr_tuple_t *tuple = tr_alloc_array(1, tuple_size(count));
  if (!tuple) return NULL;
  tuple->memory = tr_memory_retain(memory);
  tuple->count = count;
  return tuple;
}

void tr_tuple_destroy(tr_tuple_t *tuple) {
  if (!tuple) return;
  for (int i = 0; i < tuple->count; i++) tr_tensor_release(&tuple->items[i]);
  tr_memory_unreserve(tuple->memory, tuple->charged_size);
  tr_memory_release(tuple->memory);
  tr_free(tuple);
}

tr_status_t tr_tuple_charge(tr_tuple_t *tuple) {
  size_t size = tuple_size(tuple->count);
  for (int i = 0; i < tuple->count; i++) size += tr_tensor_uncounted_bytes(&tuple->items[i]);
  if (size <= tuple->charged_size) return TR_OK;
  TR_TRY(tr_memory_reserve(tuple->memory, size - tuple->charged_size));
  tuple->charged_size = size;
  return TR_OK;
}

tr_status_t tr_tuple_of(tr_memory_t *memory, const tr_tensor_t *values, int count, int64_t row,
                        tr_tuple_t **out_tuple) {
  TR_AUTO_TUPLE *tuple = tr_tuple_create(memory, count);
  if (!tuple) return tr_out_of_memory();
  for (int i = 0; i < count; i++) {
    if (row < 0) {
      tr_tensor_share(&values[i], &tuple->items[i]);
    } else {
      TR_TRY(tr_batch_row(&values[i], row, &tuple->items[i]));
    }
  }
  TR_TRY(tr_tuple_charge(tuple));
  *out_tuple = tuple;
  tuple = NULL;
  return TR_OK;
}

int tr_tuple_count_set(const tr_tuple_t *tuple) {
  int count = 0;
  for (int i = 0; i < tuple->count; i++) count += tr_tensor_is_set(&tuple->items[i]);
  return count;
}

void tr_tuple_unpack(tr_tuple_t *tuple, tr_tensor_t *out_items) {
  for (int i = 0; i < tuple->count; i++) tr_tensor_move(&tuple->items[i], &out_items[i]);
  tr_tuple_destroy(tuple);
}

void tr_tuples_clear(tr_tuples_t *tuples) {
  for (int64_t i = 0; i < tuples->count; i++) tr_tuple_destroy(*tr_tuples_at(tuples, i));
  tr_storage_deinit(&tuples->storage);
  *tuples = (tr_tuples_t){0};
}

// Doubles a full ring, so that its capacity stays a power of two.
static tr_status_t grow(tr_tuples_t *tuples, tr_memory_t *memory) {
  enum { FIRST_CAPACITY = 8 };
  TR_TRY(tr_storage_reserve(&tuples->storage, memory, TR_MAX(2 * tuples->count, FIRST_CAPACITY), sizeof(tr_tuple_t *)));
  tr_tuple_t **slots = tuples->storage.items;
  memcpy(slots + tuples->count, slots, (size_t)tuples->head * sizeof *slots);
  return TR_OK;
}

tr_status_t tr_tuples_insert(tr_tuples_t *tuples, int64_t index, tr_tuple_t **tuple) {
  if (tuples->count == tuples->storage.capacity) TR_TRY(grow(tuples, (*tuple)->memory));
  if (index < tuples->count / 2) {
    tuples->head = (tuples->head - 1) & (tuples->storage.capacity - 1);
    for (int64_t i = 0; i < index; i++) *tr_tuples_at(tuples, i) = *tr_tuples_at(tuples, i + 1);
  } else {
    for (int64_t i = tuples->count; i > index; i--) *tr_tuples_at(tuples, i) = *tr_tuples_at(tuples, i - 1);
  }
  tuples->count++;
  *tr_tuples_at(tuples, index) = *tuple;
  *tuple = NULL;
  return TR_OK;
}

tr_tuple_t *tr_tuples_remove(tr_tuples_t *tuples, int64_t index) {
  tr_tuple_t *tuple = *tr_tuples_at(tuples, index);
  if (index < tuples->count / 2) {
    for (int64_t i = index; i > 0; i--) *tr_tuples_at(tuples, i) = *tr_tuples_at(tuples, i - 1);
    tuples->head = (tuples->head + 1) & (tuples->storage.capacity - 1);
  } else {
    for (int64_t i = index + 1; i < tuples->count; i++) *tr_tuples_at(tuples, i - 1) = *tr_tuples_at(tuples, i);
  }
  tuples->count--;
  return tuple;
}

static int64_t key_at(const tr_tuples_t *tuples, int64_t index) { return (*tr_tuples_at(tuples, index))->key; }

static void sift_up(tr_tuples_t *tuples, int64_t hole, tr_tuple_t *tuple) {
  for (; hole > 0 && key_at(tuples, (hole - 1) / 2) > tuple->key; hole = (hole - 1) / 2) {
    *tr_tuples_at(tuples, hole) = *tr_tuples_at(tuples, (hole - 1) / 2);
  }
  *tr_tuples_at(tuples, hole) = tuple;
}

tr_status_t tr_tuples_push_heap(tr_tuples_t *tuples, tr_tuple_t **tuple) {
  TR_TRY(tr_tuples_insert(tuples, tuples->count, tuple));
  sift_up(tuples, tuples->count - 1, *tr_tuples_at(tuples, tuples->count - 1));
  return TR_OK;
}

// The hole sinks to a leaf before the last tuple rises from there. Equal keys then come out in TensorFlow's order.
tr_tuple_t *tr_tuples_pop_heap(tr_tuples_t *tuples) {
  tr_tuple_t *least = *tr_tuples_at(tuples, 0);
  tr_tuple_t *last = *tr_tuples_at(tuples, --tuples->count);
  int64_t hole = 0;
  for (int64_t child; (child = 2 * hole + 1) < tuples->count; hole = child) {
    if (child + 1 < tuples->count && key_at(tuples, child + 1) <= key_at(tuples, child)) child++;
    *tr_tuples_at(tuples, hole) = *tr_tuples_at(tuples, child);
  }
  sift_up(tuples, hole, last);
  return least;
}

tr_tuple_t *tr_tuples_search(const tr_tuples_t *tuples, int64_t key, int64_t *out_index) {
  int64_t low = 0;
  for (int64_t high = tuples->count; low < high;) {
    int64_t middle = low + (high - low) / 2;
    if (key_at(tuples, middle) < key) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  *out_index = low;
  return low < tuples->count && key_at(tuples, low) == key ? *tr_tuples_at(tuples, low) : NULL;
}

tr_status_t tr_tuples_allocate_batch(tr_call_t *call, const tr_components_t *components, const tr_tuples_t *tuples,
                                     int64_t count) {
  for (int i = 0; i < components->count; i++) {
    tr_dims_t shape;
    tr_dims_set(&shape, components->shapes[i]);
    for (int axis = 0; axis < shape.rank; axis++) {
      if (shape.dims[axis] >= 0) continue;
      shape.dims[axis] = 0;
      for (int64_t row = 0; row < count; row++) {
        shape.dims[axis] = TR_MAX(shape.dims[axis], tr_tensor_dims(&(*tr_tuples_at(tuples, row))->items[i])[axis]);
      }
    }
    TR_TRY(
        tr_batch_create(tr_call_memory(call), components->dtypes[i], count, tr_dims_shape(&shape), &call->outputs[i]));
  }
  return TR_OK;
}

static void write_row(const tr_call_t *call, tr_tensor_t *batch, int64_t row, const tr_tensor_t *element) {
  int64_t size = tr_row_size(batch);
  if (element->count == size) {
    tr_batch_write(batch, row * size, size, element);
    return;
  }
  tr_batch_write(batch, row * size, size, &(tr_tensor_t){0});
  int64_t to_strides[TR_MAX_RANK], from_strides[TR_MAX_RANK];
  tr_shape_strides(tr_row_shape(batch), to_strides);
  tr_shape_strides(tr_tensor_shape(element), from_strides);
  tr_box_t box;
  tr_box_init(&box);
  for (int axis = 0; axis < element->rank; axis++) {
    tr_box_add(&box, tr_tensor_dims(element)[axis], to_strides[axis], from_strides[axis]);
  }
  tr_box_copy(call, &box, batch, row * size, element, 0);
}

void tr_tuples_fill_batch(tr_call_t *call, tr_tuple_t *chain) {
  for (int64_t row = 0; chain; row++) {
    tr_tuple_t *tuple = chain;
    chain = tuple->next;
    for (int i = 0; i < tuple->count; i++) write_row(call, &call->outputs[i], row, &tuple->items[i]);
    tr_tuple_destroy(tuple);
  }
}

static void transfer_items(tr_tuple_t *tuple, const tr_components_t *components, tr_state_t *state) {
  tr_state_int(state, "key", &tuple->key, INT64_MIN, INT64_MAX);
  for (int i = 0; i < tuple->count; i++) {
    bool is_set = tr_tensor_is_set(&tuple->items[i]);
    tr_state_bool(state, "has item", &is_set);
    if (is_set) tr_state_tensor(state, "item", &tuple->items[i]);
    if (is_set && components && state->is_restoring && tr_state_is_ok(state))
      tr_state_report(state, tr_components_check_value(components, i, &tuple->items[i], -1));
  }
}

void tr_tuple_transfer(tr_tuple_t **tuple, const tr_components_t *components, tr_state_t *state) {
  int count = (int)tr_state_count(state, "item count", *tuple ? (*tuple)->count : 0, UINT16_MAX);
  if (!state->is_restoring) {
    transfer_items(*tuple, components, state);
    return;
  }
  if (!tr_state_check(state, "item count", !components || count == components->count)) return;
  tr_tuple_t *restored = tr_tuple_create(state->memory, count);
  if (restored) transfer_items(restored, components, state);
  if (tr_state_report(state, restored ? tr_tuple_charge(restored) : tr_out_of_memory())) {
    *tuple = restored;
  } else {
    tr_tuple_destroy(restored);
  }
}

void tr_tuples_transfer(tr_tuples_t *tuples, const tr_components_t *components, tr_state_t *state) {
  int64_t count = tr_state_count(state, "tuple count", tuples->count, INT64_MAX);
  if (state->is_restoring) tr_tuples_clear(tuples);
  for (int64_t i = 0; i < count && tr_state_is_ok(state); i++) {
    TR_AUTO_TUPLE *restored = NULL;
    tr_tuple_transfer(state->is_restoring ? &restored : tr_tuples_at(tuples, i), components, state);
    if (restored && tr_state_check(state, "has item", !components || tr_tuple_count_set(restored) == restored->count))
      tr_state_report(state, tr_tuples_insert(tuples, i, &restored));
  }
}
