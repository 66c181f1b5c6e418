#include "device/constants.h"

#include "base/alloc.h"
#include "base/sync.h"
#include "tensor/elements.h"
#include "tensor/proto.h"

#define HASH_FACTOR UINT64_C(0x9e3779b97f4a7c15)

struct tr_constants {
  tr_object_t object;
  tr_memory_t *memory;
  tr_mutex_t mutex;    // Guards `by_hash`.
  tr_table_t by_hash;  // It does not own the constants. No two of the living ones have the same hash.
};

static void destroy_pool(tr_object_t *object) {
  tr_constants_t *pool = (tr_constants_t *)object;
  tr_table_deinit(&pool->by_hash);
  tr_memory_release(pool->memory);
  tr_free(pool);
}

tr_constants_t *tr_constants_create(tr_memory_t *memory) {
  static const tr_class_t type = {"constants", destroy_pool};
  tr_constants_t *pool = TR_NEW(tr_constants_t);
  if (!pool) return NULL;
  tr_object_init(&pool->object, &type);
  pool->memory = tr_memory_retain(memory);
  return pool;
}

static void destroy_constant(tr_object_t *object) {
  tr_constant_t *constant = (tr_constant_t *)object;
  tr_constants_t *pool = constant->pool;
  if (pool) {
    tr_lock(&pool->mutex);
    tr_table_remove(&pool->by_hash, &constant->entry);
    tr_unlock(&pool->mutex);
    tr_release(&pool->object);
  }
  tr_tensor_release(&constant->value);
  tr_free(constant);
}

static tr_str_t bytes_of(const tr_tensor_t *value) { return (tr_str_t){tr_tensor_data(value), tr_tensor_bytes(value)}; }

static uint64_t hash_of(const tr_tensor_t *value) {
  if (value->dtype != TR_STRING) return tr_str_hash(bytes_of(value));
  uint64_t hash = 0;
  for (int64_t i = 0; i < value->count; i++) hash = hash * HASH_FACTOR + tr_str_hash(tr_tensor_string(value, i));
  return hash;
}

// Looks at only a few parts of a large tensor.
static uint64_t sample_hash_of(const tr_tensor_t *value) {
  enum { SAMPLE_COUNT = 16, SAMPLE_SIZE = 256 };
  if (value->dtype == TR_STRING) return hash_of(value);
  tr_str_t bytes = bytes_of(value);
  size_t size = TR_MIN(bytes.size, (size_t)SAMPLE_SIZE);
  uint64_t hash = bytes.size;
  for (size_t i = 0; i < SAMPLE_COUNT; i++)
    hash =
        hash * HASH_FACTOR + tr_str_hash((tr_str_t){bytes.data + (bytes.size - size) / (SAMPLE_COUNT - 1) * i, size});
  return hash;
}

static bool have_same_contents(const tr_tensor_t *a, const tr_tensor_t *b) {
  if (a->dtype != TR_STRING && b->dtype != TR_STRING) {
    return tr_tensor_bytes(a) == tr_tensor_bytes(b) &&
           (tr_tensor_data(a) == tr_tensor_data(b) || tr_str_equal(bytes_of(a), bytes_of(b)));
  }
  bool is_same = a->dtype == b->dtype && a->count == b->count;
  for (int64_t i = 0; is_same && i < a->count; i++)
    is_same = tr_str_equal(tr_tensor_string(a, i), tr_tensor_string(b, i));
  return is_same;
}

// Returns a new reference to the constant that has `hash`. If there is none, this adds `fresh`, which may be NULL.
static tr_constant_t *find_or_add(tr_constants_t *pool, uint64_t hash, tr_constant_t *fresh) {
  tr_lock(&pool->mutex);
  tr_entry_t *entry = tr_table_find(&pool->by_hash, hash);
  while (entry && !tr_try_retain(&TR_CONTAINER_OF(entry, tr_constant_t, entry)->object))
    entry = tr_table_find_next(entry);
  if (!entry && fresh) {
    fresh->pool = (tr_constants_t *)tr_retain(&pool->object);
    tr_table_insert(&pool->by_hash, &fresh->entry, hash);
  }
  tr_unlock(&pool->mutex);
  return entry ? TR_CONTAINER_OF(entry, tr_constant_t, entry) : NULL;
}

// Consumes `found`, and returns it if it has the contents of `value`.
static tr_constant_t *confirm(tr_constant_t *found, const tr_tensor_t *value) {
  if (found && have_same_contents(&found->value, value)) return found;
  tr_release((tr_object_t *)found);
  return NULL;
}

// `value` has no owner if its bytes are borrowed. Hashing all of them would slow a graph's first run, so that is done
// only if another constant has the same samples. One whose full hash is taken too stays out of the table.
static tr_status_t intern(tr_constants_t *pool, const tr_tensor_t *value, tr_constant_t **out_constant) {
  static const tr_class_t type = {"constant", destroy_constant};
  uint64_t hash = sample_hash_of(value);
  tr_constant_t *found = find_or_add(pool, hash, NULL);
  bool is_taken = found;
  if ((*out_constant = confirm(found, value))) return TR_OK;
  if (is_taken) {
    hash = hash_of(value);
    if ((*out_constant = confirm(find_or_add(pool, hash, NULL), value))) return TR_OK;
  }
  tr_constant_t *fresh = TR_NEW(tr_constant_t);
  if (!fresh) return tr_out_of_memory();
  tr_object_init(&fresh->object, &type);
  tr_status_t status = TR_OK;
  if (value->owner) {
    tr_tensor_share(value, &fresh->value);
  } else {
    status = tr_tensor_clone(pool->memory, value, &fresh->value);
  }
  if (!status) *out_constant = confirm(find_or_add(pool, hash, fresh), value);
  if (status || *out_constant) {
    tr_release(&fresh->object);
  } else {
    *out_constant = fresh;
  }
  return status;
}

tr_status_t tr_constant_of_bytes(tr_constants_t *pool, tr_str_t bytes, tr_constant_t **out_constant) {
  tr_tensor_t borrowed;
  TR_TRY(tr_tensor_wrap(NULL, (void *)bytes.data, TR_UINT8, TR_SHAPE((int64_t)bytes.size), &borrowed));
  return intern(pool, &borrowed, out_constant);
}

tr_status_t tr_constant_share(tr_constants_t *pool, tr_tensor_t *value, tr_constant_t **out_constant) {
  *out_constant = NULL;
  size_t size = tr_tensor_bytes(value);
  for (int64_t i = 0; value->dtype == TR_STRING && i < value->count && size < TR_MIN_SHARED_CONSTANT_BYTES; i++)
    size += tr_tensor_string(value, i).size;
  if (size < TR_MIN_SHARED_CONSTANT_BYTES || value->dtype == TR_RESOURCE || value->dtype == TR_VARIANT) return TR_OK;
  TR_TRY(intern(pool, value, out_constant));
  tr_object_t *former = value->owner;
  value->owner = tr_retain((*out_constant)->value.owner);
  value->data = (*out_constant)->value.data;
  tr_release(former);
  return TR_OK;
}

// Whether the proto's content is the elements as they lie in memory, so that they need not be decoded to be found.
static bool is_verbatim(const Tensorflow__TensorProto *proto, tr_shape_t shape) {
  tr_dtype_t dtype = (tr_dtype_t)proto->dtype;
  int64_t count = 0;
  tr_status_t status = tr_shape_count(shape, &count);
  bool is_valid = !status && tr_dtype_in(dtype, TR_ALL_DTYPES);
  tr_status_free(status);
  size_t size = proto->tensor_content.len;
  return is_valid && !tr_dtype_in(dtype, TR_OBJECTS) && dtype != TR_BOOL && size % tr_dtype_size(dtype) == 0 &&
         size / tr_dtype_size(dtype) == (size_t)count;
}

tr_status_t tr_constant_from_proto(tr_constants_t *pool, const Tensorflow__TensorProto *proto, tr_tensor_t *out_value,
                                   tr_constant_t **out_constant) {
  *out_value = (tr_tensor_t){0};
  *out_constant = NULL;
  if (proto && proto->tensor_content.len >= TR_MIN_SHARED_CONSTANT_BYTES) {
    int64_t dims[TR_MAX_RANK];
    tr_shape_t shape;
    TR_TRY(tr_shape_from_proto(proto->tensor_shape, dims, &shape));
    if (is_verbatim(proto, shape)) {
      TR_TRY(tr_constant_of_bytes(pool, tr_str_of_bytes(proto->tensor_content), out_constant));
      const tr_tensor_t *shared = &(*out_constant)->value;
      return tr_tensor_wrap(tr_retain(shared->owner), shared->data, (tr_dtype_t)proto->dtype, shape, out_value);
    }
  }
  TR_TRY(tr_tensor_from_proto(pool->memory, proto, out_value));
  tr_status_t status = tr_constant_share(pool, out_value, out_constant);
  if (status) tr_tensor_release(out_value);
  return status;
}
