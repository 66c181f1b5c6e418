#include "master/step_tasks.h"

#include "base/alloc.h"
#include "master/prepared_graph_internal.h"
#include "master/session_internal.h"
#include "master/task_link.h"
#include "master/tf_compat/step_peer.h"
#include "worker/packets.h"

typedef struct {
  const tr_task_t *task;
  tr_peer_t *peer;
  bool has_finished;
  tr_tensor_t awaited;  // The task's answer to a probe, as text.
} step_task_t;

struct tr_step_tasks {
  const tr_prepared_graph_t *prepared;
  uint64_t step_id;
  int32_t count;
  int32_t running_count;
  step_task_t *items;  // They follow the traces, in the same allocation.
  tr_tensor_t traces[];
};

static tr_status_t find_peer(tr_prepared_graph_t *prepared, const tr_remote_partition_t *partition, uint64_t step_id,
                             step_task_t *out_item) {
  const tr_session_t *session = tr_prepared_graph_session(prepared);
  const tr_task_t *task = out_item->task = tr_cluster_view_task(tr_session_view(session), partition->task);
  if (!partition->stock)
    return tr_links_find(tr_session_master_options(session)->links, task->address, false, &out_item->peer);
  tr_stock_step_t step = {partition->stock, (tr_object_t *)prepared, step_id, partition->feeds.count,
                          tr_prepared_graph_spec(prepared)->is_partial};
  return tr_stock_step_peer_create(step, &out_item->peer);
}

tr_status_t tr_step_tasks_create(tr_prepared_graph_t *prepared, uint64_t step_id, tr_step_tasks_t **out_tasks) {
  *out_tasks = NULL;
  const tr_partitioned_graph_t *graph = tr_prepared_graph_result(prepared);
  int32_t count = graph->partitions.count;
  tr_step_tasks_t *tasks =
      tr_alloc_array(1, sizeof *tasks + (size_t)count * (sizeof(tr_tensor_t) + sizeof(step_task_t)));
  if (!tasks) return tr_out_of_memory();
  *tasks = (tr_step_tasks_t){prepared, step_id, count, count, (step_task_t *)(tasks->traces + count)};
  for (int32_t i = 0; i < count; i++) {
    tr_status_t status = find_peer(prepared, &graph->partitions.items[i], step_id, &tasks->items[i]);
    if (!status) continue;
    tr_step_tasks_destroy(tasks);
    return status;
  }
  *out_tasks = tasks;
  return TR_OK;
}

void tr_step_tasks_destroy(tr_step_tasks_t *tasks) {
  for (int32_t i = 0; tasks && i < tasks->count; i++) {
    tr_peer_release(tasks->items[i].peer);
    tr_tensor_release(&tasks->items[i].awaited);
    tr_tensor_release(&tasks->traces[i]);
  }
  tr_free(tasks);
}

int32_t tr_step_tasks_count(const tr_step_tasks_t *tasks) { return tasks->count; }

const tr_task_t *tr_step_tasks_task(const tr_step_tasks_t *tasks, int32_t position) {
  return tasks->items[position].task;
}

int32_t tr_step_tasks_find(const tr_step_tasks_t *tasks, const tr_peer_t *peer) {
  for (int32_t i = 0; tasks && i < tasks->count; i++) {
    if (tasks->items[i].peer == peer) return i;
  }
  return -1;
}

static tr_status_t send_to(const step_task_t *item, tr_packet_t *packet) {
  return tr_task_link_blame(item->task, item->peer, item->peer->send(item->peer, packet));
}

tr_status_t tr_step_tasks_send_start(const tr_step_tasks_t *tasks, uint64_t timeout, tr_tracing_t tracing) {
  uint64_t partition_id = tr_prepared_graph_id(tasks->prepared);
  for (int32_t i = 0; i < tasks->count; i++) {
    tr_packet_t packet = {
        .kind = TR_PACKET_START, .id = tasks->step_id, .fields = TR_MAKE_FIELDS(start, partition_id, timeout, tracing)};
    TR_TRY(send_to(&tasks->items[i], &packet));
  }
  return TR_OK;
}

tr_status_t tr_step_tasks_send_feeds(const tr_step_tasks_t *tasks, tr_feed_t *feeds, int32_t count) {
  if (!count) return TR_OK;
  TR_AUTO_FREE const tr_tensor_t **values =
      tr_alloc_array((size_t)tr_prepared_graph_signature(tasks->prepared)->feeds.count, sizeof(tr_tensor_t *));
  if (!values) return tr_out_of_memory();
  for (int32_t i = 0; i < count; i++) values[feeds[i].index] = &feeds[i].value;
  for (int32_t i = 0; i < tasks->count; i++) {
    const tr_ints_t *wanted = &tr_prepared_graph_result(tasks->prepared)->partitions.items[i].feeds;
    for (const int32_t *index = wanted->items; index < wanted->items + wanted->count; index++) {
      if (!values[*index]) continue;
      tr_packet_t packet = {.kind = TR_PACKET_TENSOR,
                            .may_be_overtaken = true,
                            .id = tasks->step_id,
                            .fields = TR_MAKE_FIELDS(tensor, .key.edge = (uint64_t)*index)};
      tr_tensor_share(values[*index], &packet.payload);
      TR_TRY(send_to(&tasks->items[i], &packet));
    }
  }
  for (int32_t i = 0; i < count; i++) tr_tensor_release(&feeds[i].value);
  return TR_OK;
}

void tr_step_tasks_send_abort(const tr_step_tasks_t *tasks, tr_status_t reason) {
  for (int32_t i = 0; i < tasks->count; i++) {
    tr_packet_t packet = {.kind = TR_PACKET_ABORT, .id = tasks->step_id};
    tr_packet_set_status(&packet, reason);
    tr_peer_notify(tasks->items[i].peer, &packet);
  }
}

void tr_step_tasks_send_probe(const tr_step_tasks_t *tasks) {
  for (int32_t i = 0; i < tasks->count; i++)
    tr_peer_notify(tasks->items[i].peer, &(tr_packet_t){.kind = TR_PACKET_PROBE, .id = tasks->step_id});
}

void tr_step_tasks_note_finish_locked(tr_step_tasks_t *tasks, int32_t position, tr_tensor_t *trace) {
  if (tasks->items[position].has_finished) return;
  tasks->items[position].has_finished = true;
  tasks->running_count--;
  if (trace->dtype == TR_UINT8) tr_tensor_move(trace, &tasks->traces[position]);
}

void tr_step_tasks_note_awaited_locked(tr_step_tasks_t *tasks, int32_t position, tr_tensor_t *text) {
  if (text->dtype != TR_UINT8 || text->count > INT16_MAX) return;
  tr_tensor_t earlier = {0};
  tr_tensor_move(&tasks->items[position].awaited, &earlier);
  tr_tensor_move(text, &tasks->items[position].awaited);
  tr_tensor_move(&earlier, text);
}

bool tr_step_tasks_has_finished_locked(const tr_step_tasks_t *tasks, int32_t position) {
  return tasks->items[position].has_finished;
}

int32_t tr_step_tasks_running_count_locked(const tr_step_tasks_t *tasks) { return tasks->running_count; }

void tr_step_tasks_describe_wait_locked(const tr_step_tasks_t *tasks, tr_buf_t *text) {
  for (const step_task_t *item = tasks->items; item < tasks->items + tasks->count; item++) {
    if (item->has_finished) continue;
    if (text->size) tr_buf_printf(text, "; ");
    if (tr_tensor_is_set(&item->awaited)) {
      tr_buf_printf(text, "%.*s on %s", (int)item->awaited.count, (const char *)tr_tensor_data(&item->awaited),
                    item->task->name);
    } else {
      tr_buf_printf(text, "an answer from %s at %s", item->task->name, item->task->address);
    }
  }
  if (!text->size) tr_buf_printf(text, "fetched tensors on their way to the master");
}

const tr_tensor_t *tr_step_tasks_traces(const tr_step_tasks_t *tasks) { return tasks->traces; }
