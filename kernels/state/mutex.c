// The mutex behind a critical section. Locking it gives a variant, and it is unlocked when the last copy of that goes.
#include "base/alloc.h"
#include "kernels/common/named_resource.h"
#include "kernels/common/waitable.h"
#include "kernels/state/family.h"

#define LOCK_TYPE_NAME "tensorflow::MutexLock"

typedef struct {
  tr_waitable_t waitable;
  bool is_held;
  tr_streams_t *streams;
  tr_work_t hand_over;
} mutex_t;

typedef struct {
  tr_object_t object;
  mutex_t *mutex;  // Counted; NULL until the lock is held.
} lock_t;

static void destroy_mutex(tr_object_t *object) { tr_free(object); }

static const tr_class_t mutex_class = {"mutex", destroy_mutex};

static void hand_over(tr_work_t *work) {
  mutex_t *mutex = TR_CONTAINER_OF(work, mutex_t, hand_over);
  tr_lock(&mutex->waitable.mutex);
  mutex->is_held = false;
  tr_waitable_wake_and_unlock(&mutex->waitable);
  tr_release(&mutex->waitable.object);
}

// A tensor may be released under any lock, so the next holder is not started from here.
static void destroy_lock(tr_object_t *object) {
  mutex_t *mutex = ((lock_t *)object)->mutex;
  tr_free(object);
  if (!mutex) return;
  tr_lock(&mutex->waitable.mutex);
  bool is_wanted = mutex->is_held = !tr_list_is_empty(&mutex->waitable.wait_lists[TR_CONSUMERS]);
  tr_unlock(&mutex->waitable.mutex);
  if (is_wanted) {
    tr_streams_submit(mutex->streams, &mutex->hand_over);
  } else {
    tr_release(&mutex->waitable.object);
  }
}

static tr_status_t create_mutex(const tr_setup_t *setup, void *state) {
  return tr_resource_name_init(setup, &mutex_class, TR_NAMED_AFTER_NODE, state);
}

static tr_status_t make_mutex(const tr_call_t *call, TR_UNUSED const char *name, tr_object_t **out_resource) {
  mutex_t *mutex = TR_NEW(mutex_t);
  if (!mutex) return tr_out_of_memory();
  tr_waitable_init(&mutex->waitable, &mutex_class);
  mutex->streams = call->context->device->streams;
  mutex->hand_over.run = hand_over;
  *out_resource = &mutex->waitable.object;
  return TR_OK;
}

static tr_status_t open_mutex(tr_call_t *call) {
  TR_AUTO_RESOURCE mutex_t *mutex = NULL;
  return tr_resource_publish(call, call->state, make_mutex, &mutex);
}

// The output is made first, so that nothing can fail once the mutex is held.
static tr_status_t prepare_lock(tr_waiting_op_t *op) {
  static const tr_class_t lock_class = {"lock", destroy_lock};
  tr_variant_t *variant = tr_variant_create(LOCK_TYPE_NAME, tr_str(""), 0);
  TR_TRY(tr_tensor_of_object(TR_VARIANT, (tr_object_t *)variant, &op->call->outputs[0]));
  variant->local_state = (tr_object_t *)TR_NEW(lock_t);
  if (!variant->local_state) return tr_out_of_memory();
  tr_object_init(variant->local_state, &lock_class);
  op->wait_list = TR_CONSUMERS;
  return tr_call_find_resource(op->call, 0, &mutex_class, &op->waitable);
}

static tr_attempt_result_t attempt_lock(tr_waiting_op_t *op) {
  mutex_t *mutex = (mutex_t *)op->waitable;
  if (mutex->is_held) return TR_BLOCKED;
  mutex->is_held = true;
  const tr_variant_t *variant = (const tr_variant_t *)tr_tensor_object(&op->call->outputs[0], 0);
  ((lock_t *)variant->local_state)->mutex = (mutex_t *)tr_retain(&mutex->waitable.object);
  return TR_FINISHED;
}

static tr_status_t consume_lock(tr_call_t *call) {
  const tr_tensor_t *input = &call->inputs[0];
  const tr_variant_t *variant = input->rank == 0 ? (const tr_variant_t *)tr_tensor_object(input, 0) : NULL;
  TR_REQUIRE(variant && strcmp(variant->type_name, LOCK_TYPE_NAME) == 0, "the input is not the lock of a mutex");
  return TR_OK;
}

const tr_kernel_def_t tr_mutex_kernels[] = {
    {"stateful MutexV2() -> (resource: resource); container: string = ''; shared_name: string = ''",
     .state_size = sizeof(tr_resource_name_t), .create = create_mutex, .destroy = tr_resource_name_deinit,
     .compute = open_mutex},
    {"stateful MutexLock(mutex: resource) -> (mutex_lock: variant)",
     &(const tr_waiting_op_kind_t){.prepare = prepare_lock, .attempt = attempt_lock}, .start = tr_waiting_op_start,
     .scratch_size = sizeof(tr_waiting_op_t)},
    {"stateful ConsumeMutexLock(mutex_lock: variant) -> ()", .compute = consume_lock},
    {0},
};
