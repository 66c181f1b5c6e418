// Sends requests to several tasks at once, and gathers their replies.
#pragma once

#include "base/buf.h"
#include "master/state.h"
#include "proto/link.pb-c.h"

typedef struct tr_fan_out tr_fan_out_t;
typedef struct tr_question tr_question_t;

// A question as a stock task takes it.
typedef struct {
  const char *method;
  const void *request_message;
  tr_status_t (*read)(tr_question_t *question, tr_reader_t response);  // Optional. Runs on the network thread.
  void *context;
} tr_stock_question_t;

struct tr_question {
  int32_t task;
  bool is_stock;  // These four come with the reply.
  bool has_succeeded;
  uint64_t incarnation;
  uint64_t memory_limit;
  tr_fan_out_t *inquiry;
  tr_stock_question_t stock;

  tr_entry_t entry;  // These four are private.
  tr_peer_t *peer;
  tr_unary_t call;
  tr_rope_t stock_request;
};

// Consumes `status`, which is the first failure. The inquiry is freed afterwards.
typedef void tr_fan_out_done_fn(const tr_fan_out_t *inquiry, tr_status_t status);

struct tr_fan_out {
  tr_master_t *master;
  const tr_cluster_view_t *roster;
  tr_fan_out_done_fn *done;
  void *context;
  tr_status_t status;  // These two are guarded by the master's mutex.
  int32_t pending;
  int32_t count;
  tr_question_t questions[];
};

// Makes room for a question to each task of the roster, which it borrows until `done` starts. NULL if there is no
// memory.
tr_fan_out_t *tr_fan_out_create(tr_master_t *master, const tr_cluster_view_t *roster, tr_fan_out_done_fn *done,
                                void *context);

// Puts the question in whichever form the task understands. One of the two may be NULL, if the task's kind is known.
// With `request`, it waits for a task that has not started yet.
void tr_fan_out_ask(tr_fan_out_t *inquiry, int32_t task, const Tryst__V1__TaskRequest *request,
                    const tr_stock_question_t *stock);

// Asks for no more than what comes with every reply.
void tr_fan_out_describe(tr_fan_out_t *inquiry, int32_t task);

// No more questions follow. `done` is called once all are answered or have failed, perhaps before this returns.
void tr_fan_out_close(tr_fan_out_t *inquiry);

// Says what the inquiries with this context are waiting for. Without any, that is the master itself.
void tr_fan_outs_describe_locked(const tr_master_t *master, const void *context, tr_buf_t *text);

// Sends a request whose reply does not matter.
void tr_master_tell(tr_master_t *master, const char *address, const Tryst__V1__TaskRequest *request);

void tr_fan_out_receive_reply(tr_master_t *master, const tr_packet_t *packet);
void tr_fan_outs_lose_peer(tr_master_t *master, const tr_peer_t *peer, tr_status_t reason);
