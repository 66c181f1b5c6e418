// The receiver's end of a pull. It gets a tensor out of another task's pull table: over the link if that task has one,
// and with a RecvTensor call otherwise. Thread-safe.
//
// The sender always parks the tensor. So it need not know the receiver's protocol, which a restart can change.
#pragma once

#include "graph/cluster.h"
#include "rendezvous/rendezvous.h"
#include "rpc/link/links.h"

// The pulls that a task has under way.
typedef struct tr_puller tr_puller_t;

// Registers its packets, so no link may be open yet. Tensors that RecvTensor brings are allocated from `memory`.
// Borrows the pointers.
tr_status_t tr_puller_create(tr_links_t *links, tr_memory_t *memory, tr_puller_t **out_puller);

// No pull may be under way, and no packet may arrive any more.
void tr_puller_destroy(tr_puller_t *puller);

// Where a tensor is pulled from.
typedef struct {
  const tr_task_t *task;  // The sender. It is borrowed until the pull ends.
  uint64_t incarnation;   // Of the sender's device.
  tr_str_t edge_name;     // As in rendezvous/key.h. It is borrowed only during tr_pull.
} tr_pull_source_t;

// Ends `recv` as tr_rendezvous_recv does, and ignores its route. A failure has the sender as its origin, unless the
// sender has given another origin or the receive was cancelled.
void tr_pull(tr_puller_t *puller, const tr_pull_source_t *source, uint64_t step_id, tr_recv_t *recv);

// Is told of the pulls that succeed.
typedef struct tr_pull_observer {
  atomic_bool is_on;  // A pull is observed if this is set when it starts. It orders nothing.
  // Borrows its arguments. It is called on any thread, with no lock held. `start_time` is monotonic.
  void (*observe)(struct tr_pull_observer *observer, uint64_t step_id, const char *sender, int64_t start_time,
                  const tr_tensor_t *value);
} tr_pull_observer_t;

// Call this before the first pull. The observer is borrowed until the last pull has ended.
void tr_puller_set_observer(tr_puller_t *puller, tr_pull_observer_t *observer);
