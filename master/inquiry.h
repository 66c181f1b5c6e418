// Sends requests to several tasks at once, and gathers their replies.
#pragma once

#include "base/buf.h"
#include "master/state.h"
#include "proto/link.pb-c.h"

typedef struct tr_inquiry tr_inquiry_t;

typedef struct {
  int32_t task;
  bool has_succeeded;  // These three come with the reply.
  uint64_t incarnation;
  uint64_t memory_limit;

  tr_entry_t entry;  // These three are private.
  tr_inquiry_t *inquiry;
  tr_peer_t *peer;
} tr_question_t;

// Consumes `status`, which is the first failure. The inquiry is freed afterwards.
typedef void tr_inquiry_done_fn(const tr_inquiry_t *inquiry, tr_status_t status);

struct tr_inquiry {
  tr_master_t *master;
  tr_inquiry_done_fn *done;
  void *context;
  tr_status_t status;  // These two are guarded by the master's mutex.
  int32_t pending;
  int32_t count;
  tr_question_t questions[];
};

// Makes room for `capacity` questions. NULL if there is no memory.
tr_inquiry_t *tr_inquiry_create(tr_master_t *master, int32_t capacity, tr_inquiry_done_fn *done, void *context);

// Waits for a task that has not started yet.
void tr_inquiry_ask(tr_inquiry_t *inquiry, int32_t task, const Tryst__V1__TaskRequest *request);

// No more questions follow. `done` is called once all are answered or have failed, perhaps before this returns.
void tr_inquiry_close(tr_inquiry_t *inquiry);

// Says what the inquiries with this context are waiting for. Without any, that is the master itself.
void tr_inquiries_describe_locked(const tr_master_t *master, const void *context, tr_buf_t *text);

// Sends a request whose reply does not matter.
void tr_master_tell(tr_master_t *master, int32_t task, const Tryst__V1__TaskRequest *request);

void tr_inquiry_receive_reply(tr_master_t *master, const tr_packet_t *packet);
void tr_inquiries_lose_peer(tr_master_t *master, const tr_peer_t *peer, tr_status_t reason);
