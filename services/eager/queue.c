#include "services/eager/queue.h"

void tr_eager_queue_init(tr_eager_queue_t *queue) {
  *queue = (tr_eager_queue_t){0};
  tr_list_init(&queue->requests);
}

void tr_eager_queue_deinit(tr_eager_queue_t *queue) { tr_status_free(queue->kept_error); }

bool tr_eager_queue_push(tr_eager_queue_t *queue, tr_list_t *request) {
  tr_lock(&queue->mutex);
  bool is_first = tr_list_is_empty(&queue->requests);
  tr_list_append(&queue->requests, request);
  tr_unlock(&queue->mutex);
  return is_first;
}

tr_list_t *tr_eager_queue_pop(tr_eager_queue_t *queue) {
  tr_lock(&queue->mutex);
  tr_list_pop(&queue->requests);
  tr_list_t *next = tr_list_first(&queue->requests);
  tr_unlock(&queue->mutex);
  return next;
}
