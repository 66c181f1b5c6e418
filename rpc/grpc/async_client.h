// What unary calls share with the connections that carry them.
#pragma once

#include "base/table.h"
#include "rpc/grpc/dial.h"
#include "rpc/grpc/unary.h"

struct tr_async_client {
  tr_event_loop_t *loop;
  tr_timers_t *timers;
  int64_t silence_timeout;
  tr_timer_t check_timer;

  tr_mutex_t mutex;        // Guards the rest, and whatever changes in connections.
  tr_table_t connections;  // By address. It owns them.
  tr_list_t all;           // Also those that have been replaced and still have calls.
  size_t call_count;
  tr_condition_t idle;
  bool is_closed;
};

// It is never dialled twice, so what it has learnt is about one process, and no back-off delays a call after a restart.
typedef struct {
  tr_entry_t entry;
  tr_list_t link_in_all;
  bool is_current;  // It is in the table.
  tr_dial_t dial;
  tr_list_t calls;  // Of tr_outgoing_t.
  tr_protocol_t protocol;
  int ping_count;
  tr_traffic_t traffic;
  int silent_checks;
  int unanswered_checks;
  uint64_t bytes_sent;
  uint64_t bytes_received;
  char address[];
} tr_connection_t;

typedef struct {
  tr_list_t link;
  tr_connection_t *connection;
  grpc_call *call;
  bool is_ping;
} tr_outgoing_t;

// Makes the gRPC call, and counts it as under way. Says whether a ping should follow, which a new connection wants.
tr_status_t tr_async_client_begin(tr_async_client_t *client, const tr_unary_t *unary, size_t request_size,
                                  tr_outgoing_t *outgoing, bool *out_wants_ping);

void tr_async_client_end(tr_async_client_t *client, tr_outgoing_t *outgoing, tr_code_t code, size_t response_size);
