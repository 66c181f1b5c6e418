// One link, and the table that all of a task's links share.
#pragma once

#include "base/table.h"
#include "monitor/tally.h"
#include "rpc/link/bidi_stream.h"
#include "rpc/link/framing.h"
#include "rpc/link/in_process.h"
#include "rpc/link/links.h"

struct tr_links {
  tr_event_loop_t *loop;
  tr_timers_t *timers;
  tr_memory_t *memory;
  const char *own_address;
  tr_link_options_t options;
  tr_dispatcher_t dispatcher;
  tr_peer_t self;
  tr_buf_t added_peers;               // Of tr_peer_t *.
  tr_in_process_peers_t *in_process;  // NULL unless the process has other tasks.
  tr_async_client_t *client;

  tr_mutex_t mutex;  // Guards the rest, and the links' places in it.
  tr_list_t all;     // Owns them.
  tr_table_t by_address;
  bool is_closed;
};

typedef struct {
  tr_peer_t peer;
  tr_links_t *links;
  tr_list_t link_in_all;
  tr_entry_t entry_by_address;
  bool is_listed_by_address;
  atomic_bool waits_for_start;
  int64_t created_time;
  tr_timer_t timer;
  tr_work_t flush;
  tr_inbox_t inbox;          // For the network thread.
  atomic_int silent_checks;  // Relaxed: it only counts.
  tr_traffic_t traffic;      // For the timer.
  tr_counter_t sent_bytes;
  tr_counter_t received_bytes;

  tr_mutex_t mutex;          // Guards the rest.
  tr_bidi_stream_t *stream;  // NULL between attempts, and once it is broken.
  atomic_bool is_open;       // Others may read it without the lock, as a hint.
  bool is_writing;
  bool is_flush_due;
  bool has_written;    // Since the last beat.
  tr_status_t broken;  // Why.
  tr_outbox_t outbox;
  char address[];
} tr_link_t;

// NULL if there is no memory.
tr_link_t *tr_link_create(tr_links_t *links, tr_str_t address);

// One of these two starts it, once it is in the table.
void tr_link_dial(tr_link_t *link);
void tr_link_accept(tr_link_t *link, const tr_incoming_t *incoming);

// Consumes `reason`. The caller holds a reference, and no lock.
void tr_link_break(tr_link_t *link, tr_status_t reason);

// Takes the link out of the table, and drops the table's reference.
void tr_links_forget(tr_links_t *links, tr_link_t *link);
