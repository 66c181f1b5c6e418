// What a turn sends to the step's tasks.
#include "base/alloc.h"
#include "executor/trace.h"
#include "master/step_state.h"
#include "master/stock.h"

static tr_status_t check_feeds(const tr_step_t *step, const tr_run_call_t *turn) {
  for (int32_t i = 0; i < turn->feed_count; i++) {
    const tr_feed_t *feed = &turn->feeds[i];
    tr_dtype_t wanted = step->program->feed_dtypes[feed->index];
    TR_REQUIRE(!wanted || feed->value.dtype == wanted, "'%s' is fed with %s, but must be %s",
               step->program->spec.signature.feeds.items[feed->index], tr_dtype_name(feed->value.dtype),
               tr_dtype_name(wanted));
  }
  return TR_OK;
}

static tr_status_t send_to(const tr_step_t *step, int32_t member, tr_packet_t *packet) {
  tr_peer_t *peer = step->members[member].peer;
  return tr_master_blame_link(tr_step_task(step, member), peer, peer->send(peer, packet));
}

// The members are published before anything is sent, so that a failure from then on aborts them all. An abort may
// overtake a start, which the task then refuses.
static tr_status_t enlist_members(tr_step_t *step) {
  tr_master_t *master = step->master;
  int32_t count = step->program->shares.count;
  tr_tensor_t *traces = tr_alloc_array((size_t)count, sizeof(tr_tensor_t) + sizeof(tr_member_t));
  if (!traces) return tr_out_of_memory();
  tr_member_t *members = (tr_member_t *)(traces + count);
  tr_status_t status = TR_OK;
  int32_t found = 0;
  while (found < count && !status) {
    const tr_share_t *share = &step->program->shares.items[found];
    status = share->stock ? tr_stock_member_create(step->program, share, tr_step_id(step), &members[found].peer)
                          : tr_links_find(master->options.links, tr_step_task(step, found)->address, false,
                                          &members[found].peer);
    found += !status;
  }
  tr_lock(&master->mutex);
  step->traces = traces;
  step->members = members;
  step->member_count = found;
  step->running_count = count;
  if (!status) status = tr_status_clone(step->failure);
  tr_unlock(&master->mutex);
  return status;
}

static tr_status_t send_starts(const tr_step_t *step, const tr_run_call_t *turn) {
  bool has_deadline = turn->deadline != TR_NEVER && turn->is_last;
  tr_tracing_t tracing = turn->is_traced ? TR_TRACE_ALL : step->is_sampled ? TR_TRACE_SAMPLE : TR_TRACE_NOTHING;
  uint64_t timeout = has_deadline ? (uint64_t)TR_MAX(turn->deadline - tr_now(), 1) : 0;
  for (int32_t i = 0; i < step->member_count; i++) {
    TR_TRY(send_to(step, i,
                   &(tr_packet_t){.kind = TR_PACKET_START,
                                  .id = tr_step_id(step),
                                  .fields = TR_MAKE_FIELDS(start, step->program->id, timeout, tracing)}));
  }
  return TR_OK;
}

static tr_status_t send_feeds(const tr_step_t *step, tr_run_call_t *turn) {
  if (!turn->feed_count) return TR_OK;
  TR_AUTO_FREE const tr_tensor_t **values =
      tr_alloc_array((size_t)step->program->spec.signature.feeds.count, sizeof(tr_tensor_t *));
  if (!values) return tr_out_of_memory();
  for (int32_t i = 0; i < turn->feed_count; i++) values[turn->feeds[i].index] = &turn->feeds[i].value;
  for (int32_t member = 0; member < step->member_count; member++) {
    const tr_ints_t *wanted = &step->program->shares.items[member].feeds;
    for (const int32_t *index = wanted->items; index < wanted->items + wanted->count; index++) {
      if (!values[*index]) continue;
      tr_packet_t packet = {.kind = TR_PACKET_TENSOR,
                            .may_be_overtaken = true,
                            .id = tr_step_id(step),
                            .fields = TR_MAKE_FIELDS(tensor, .key.edge = (uint64_t)*index)};
      tr_tensor_share(values[*index], &packet.payload);
      TR_TRY(send_to(step, member, &packet));
    }
  }
  for (int32_t i = 0; i < turn->feed_count; i++) tr_tensor_release(&turn->feeds[i].value);
  return TR_OK;
}

tr_status_t tr_run_call_send(tr_run_call_t *turn, bool is_first) {
  tr_step_t *step = turn->step;
  TR_TRY(check_feeds(step, turn));
  if (is_first) TR_TRY(enlist_members(step));
  if (turn->starts) TR_TRY(send_starts(step, turn));
  return send_feeds(step, turn);
}
