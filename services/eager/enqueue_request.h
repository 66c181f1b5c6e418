// Builds an EnqueueRequest that has one item, which is the only kind that Tryst sends.
#pragma once

#include "proto/eager.pb-c.h"

// The `item_case` of a QueueItem, such as TR_QUEUE_ITEM(OPERATION).
#define TR_QUEUE_ITEM(kind) TENSORFLOW__EAGER__QUEUE_ITEM__ITEM_##kind

// The request points into this struct, so the struct must not move once it is initialized.
typedef struct {
  Tensorflow__Eager__EnqueueRequest request;
  Tensorflow__Eager__QueueItem *queue[1];
  Tensorflow__Eager__QueueItem item;
} tr_one_item_request_t;

// The caller then sets the field of `item` that belongs to `kind`.
static inline void tr_one_item_request_init(tr_one_item_request_t *one, uint64_t context_id,
                                            Tensorflow__Eager__QueueItem__ItemCase kind) {
  tensorflow__eager__queue_item__init(&one->item);
  one->item.item_case = kind;
  one->queue[0] = &one->item;
  tensorflow__eager__enqueue_request__init(&one->request);
  one->request.context_id = context_id;
  one->request.queue = one->queue;
  one->request.n_queue = 1;
}
