// What the files of the master share.
#pragma once

#include "base/recent.h"
#include "master/cluster_view.h"
#include "master/master.h"
#include "master/step_monitor.h"
#include "rpc/grpc/service.h"
#include "worker/packets.h"

struct tr_master {
  tr_master_options_t options;
  tr_cluster_view_t roster;  // Its own cluster.
  tr_service_t service;
  tr_timer_t sweep_timer;
  tr_timer_t claim_timer;
  tr_record_t record;

  // Guards the rest, and whatever in sessions, programs and steps changes. It is never held while sending, answering,
  // or releasing an object.
  tr_mutex_t mutex;
  tr_table_t sessions;  // These two own their entries, by id.
  tr_table_t steps;
  tr_table_t questions;  // Requests to tasks that await a reply.
  tr_recent_t request_ids;
  uint64_t next_id;
  bool is_stopping;
};

// Ids start at a random number, so those of different masters do not meet.
static inline uint64_t tr_master_new_id_locked(tr_master_t *master) { return master->next_id++; }

// ABORTED if a request with this id has been seen, unless it is zero.
tr_status_t tr_master_claim_request_id(tr_master_t *master, int64_t id);

// Consumes `status`. Says which task cannot be reached. If `link`, which is optional, has been refused because a stock
// server has taken the task's place, the session is lost there.
tr_status_t tr_master_blame_link(const tr_task_t *task, const tr_peer_t *link, tr_status_t status);
