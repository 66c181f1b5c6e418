// What a master does differently for a task that is TensorFlow's own server.
#pragma once

#include "master/draft.h"
#include "master/fan_out.h"

// What a program keeps of a partition on such a task. It lives in the program's arena, but for the handle.
typedef struct tr_stock_share {
  char *graph_handle;            // Once it is registered.
  const char **feed_keys;        // By the program's numbers, and NULL for those that it does not take.
  TR_VECTOR(char *) fetch_keys;  // Each ends with "_NUMBER;0:0".
} tr_stock_share_t;

// Rewrites the draft's partitions where they meet a stock task, and gives the shares of such tasks their `stock`.
tr_status_t tr_stock_adapt(tr_prepared_graph_t *program);

void tr_stock_ask_to_join(tr_fan_out_t *inquiry, const tr_session_t *session, int32_t task);
void tr_stock_ask_to_register(tr_fan_out_t *inquiry, const tr_session_t *session, const tr_share_t *share,
                              Tensorflow__GraphDef *def);

// Their replies do not matter. The first also frees the share's handle.
void tr_stock_release_share(const tr_session_t *session, const tr_share_t *share, bool tells_task);
void tr_stock_tell_to_leave(const tr_session_t *session, int32_t task);

// A peer that stands for the share's task in one step. It turns the step's packets into calls, and their answers into
// packets for the master. It cleans the step up on the task when it is aborted, and when it is released.
tr_status_t tr_stock_member_create(tr_prepared_graph_t *program, const tr_share_t *share, uint64_t step_id,
                                   tr_peer_t **out_peer);
