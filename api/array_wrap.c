// Arrays over the program's own memory.
//
// A kernel overwrites an input whose buffer has no other owner. So this file keeps a reference to wrapped memory until
// it is the only one left, even after the array has been destroyed. Until then the memory "lingers".
#include "api/array.h"
#include "base/alloc.h"
#include "base/sync.h"
#include "tensor/coerce.h"

typedef struct tr_wrapped_memory {
  tr_object_t object;
  void (*release)(void *context);
  void *context;
  struct tr_wrapped_memory *next;
} wrapped_t;

static tr_mutex_t mutex;                // Guards changes to `lingering` and its links.
static _Atomic(wrapped_t *) lingering;  // Read without the mutex only as a hint.

static void destroy(tr_object_t *object) {
  wrapped_t *memory = (wrapped_t *)object;
  if (memory->release) memory->release(memory->context);
  tr_free(memory);
}

void tr_wrapped_memory_release(wrapped_t *memory) {
  if (!memory || tr_is_sole_owner(&memory->object)) {
    tr_release((tr_object_t *)memory);
    return;
  }
  tr_lock(&mutex);
  memory->next = lingering;
  lingering = memory;
  tr_unlock(&mutex);
}

void tr_arrays_release_lingering(void) {
  if (!atomic_load_explicit(&lingering, memory_order_relaxed)) return;
  tr_lock(&mutex);
  wrapped_t *memory = atomic_exchange(&lingering, NULL);
  tr_unlock(&mutex);
  for (wrapped_t *next; memory; memory = next) {
    next = memory->next;
    tr_wrapped_memory_release(memory);
  }
}

static bool suits_kernels(const tr_tensor_t *tensor) {
  const uint8_t *bytes = tensor->data;
  if (tr_tensor_bytes(tensor) <= TR_INLINE_BYTES || (uintptr_t)bytes % tr_dtype_size(tensor->dtype)) return false;
  uint8_t bits = 0;
  for (int64_t i = 0; tensor->dtype == TR_BOOL && i < tensor->count; i++) bits |= bytes[i];
  return bits <= 1;
}

tryst_status_t tryst_array_wrap(tryst_dtype_t dtype, int rank, const int64_t *dims, const void *elements,
                                void (*release)(void *context), void *context, tryst_array_t **out_array) {
  static const tr_class_t type = {"wrapped memory", destroy};
  *out_array = NULL;
  TR_REQUIRE(tr_dtype_in(dtype, TR_NUMBER_DTYPES), "cannot wrap elements of dtype %s", tr_dtype_name(dtype));
  TR_REQUIRE(rank == 0 || (rank > 0 && dims), "an array needs a rank of 0 or more, and as many dimensions");
  TR_AUTO(array) *array = TR_NEW(tryst_array_t);
  if (!array || !(array->wrapped = TR_NEW(wrapped_t))) return tr_out_of_memory();
  tr_object_init(&array->wrapped->object, &type);
  TR_TRY(tr_tensor_wrap(tr_retain(&array->wrapped->object), (void *)elements, (tr_dtype_t)dtype,
                        (tr_shape_t){rank, dims}, &array->tensor));
  TR_REQUIRE(elements || !array->tensor.count, "the elements to wrap are missing");
  if (!suits_kernels(&array->tensor)) {
    TR_AUTO(array) *copy = NULL;
    TR_TRY(tryst_array_create(dtype, rank, dims, elements, &copy));
    tr_tensor_release(&array->tensor);
    tr_tensor_move(&copy->tensor, &array->tensor);
  }
  array->wrapped->release = release;
  array->wrapped->context = context;
  *out_array = TR_TAKE(array);
  return TR_OK;
}
