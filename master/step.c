#include "base/alloc.h"
#include "master/step_state.h"

static const tr_signature_t *signature_of(const tr_step_t *step) { return &step->program->spec.signature; }

static void destroy(tr_object_t *object) {
  tr_step_t *step = (tr_step_t *)object;
  for (int32_t i = 0; i < signature_of(step)->fetches.count; i++) tr_tensor_release(&step->fetches[i]);
  for (int32_t i = 0; i < step->member_count; i++) {
    tr_peer_release(step->members[i].peer);
    tr_tensor_release(&step->members[i].awaited);
    tr_tensor_release(&step->traces[i]);
  }
  tr_free(step->traces);
  tr_status_free(step->failure);
  tr_prepared_graph_release(&step->program);
  tr_free(step);
}

static tr_status_t check_room_locked(const tr_session_t *session) {
  const tr_master_t *master = session->master;
  if (session->is_closed) return tr_error(TR_CANCELLED, "the session has been closed");
  if ((int64_t)master->steps.count < master->options.limits.max_steps) return TR_OK;
  return tr_error(TR_RESOURCE_EXHAUSTED, "the master has %zu steps in flight, which is its limit (--max-steps)",
                  master->steps.count);
}

tr_status_t tr_step_create(tr_prepared_graph_t *program, tr_step_t **out_step) {
  static const tr_class_t type = {"step", destroy};
  size_t fetch_count = (size_t)program->spec.signature.fetches.count;
  size_t feed_count = (size_t)program->spec.signature.feeds.count;
  tr_step_t *step = *out_step =
      tr_alloc_array(1, sizeof *step + fetch_count * sizeof(tr_tensor_t) + fetch_count + feed_count);
  if (!step) return tr_out_of_memory();
  tr_object_init(&step->object, &type);
  tr_master_t *master = step->master = program->session->master;
  step->program = (tr_prepared_graph_t *)tr_retain(&program->object);
  step->is_asked_for = (bool *)(step->fetches + fetch_count);
  step->is_fed = step->is_asked_for + fetch_count;
  step->unused_count = (int32_t)(fetch_count + feed_count);
  step->missing_count = (int32_t)fetch_count;
  tr_list_init(&step->turns);
  tr_lock(&master->mutex);
  tr_status_t status = check_room_locked(program->session);
  if (!status) {
    tr_retain(&step->object);
    tr_table_insert(&master->steps, &step->entry, tr_master_new_id_locked(master));
    tr_list_append(&program->session->steps, &step->place_in_session);
    tr_record_start_locked(step);
  }
  tr_unlock(&master->mutex);
  return status;
}

uint64_t tr_step_id(const tr_step_t *step) { return step->entry.hash; }

const tr_prepared_graph_t *tr_step_prepared_graph(const tr_step_t *step) { return step->program; }

tr_step_t *tr_step_find_locked(tr_master_t *master, uint64_t id) {
  tr_entry_t *entry = tr_table_find(&master->steps, id);
  return entry ? tr_step_retain(TR_CONTAINER_OF(entry, tr_step_t, entry)) : NULL;
}

tr_status_t tr_step_find_partial(tr_session_t *session, const char *handle, tr_step_t **out_step) {
  uint64_t id;
  tr_lock(&session->master->mutex);
  tr_step_t *step = *out_step = tr_handle_parse(handle, &id) ? tr_step_find_locked(session->master, id) : NULL;
  tr_unlock(&session->master->mutex);
  TR_REQUIRE(step && step->program->session == session && step->program->spec.is_partial,
             "Must run PartialRunSetup before performing partial runs: '%s' is unknown or has ended", handle);
  return TR_OK;
}

// The caller holds a reference besides the one that this drops.
static void unlist_locked(tr_step_t *step) {
  if (!tr_list_unlink(&step->place_in_session)) return;
  tr_table_remove(&step->master->steps, &step->entry);
  tr_release(&step->object);
}

static bool is_due_locked(const tr_step_t *step, const tr_run_call_t *turn) {
  if (turn->is_busy) return false;
  if (step->failure) return step->is_aborted;
  if (!step->members) return false;
  if (turn->is_last) return !step->running_count && !step->missing_count;
  for (int32_t i = 0; i < turn->fetch_count; i++) {
    if (!tr_tensor_is_set(&step->fetches[turn->fetches[i]])) return false;
  }
  return true;
}

// Ends the turns that have what they wait for. A partial run keeps its failure until a turn has told the client.
static void unlock_and_end_due_turns(tr_step_t *step) {
  tr_list_t due;
  tr_list_init(&due);
  const tr_run_call_t *final_turn = NULL;
  TR_LIST_FOR_EACH (link, &step->turns) {
    const tr_run_call_t *turn = TR_CONTAINER_OF(link, tr_run_call_t, link);
    if (!is_due_locked(step, turn)) continue;
    tr_list_unlink(link);
    tr_list_append(&due, link);
    step->program->session->turn_count--;
    step->program->session->idle_sweeps = 0;
    if (!step->failure && !turn->is_last) continue;
    unlist_locked(step);
    if (!step->is_recorded) final_turn = turn;
    step->is_recorded = true;
  }
  tr_status_t failure = step->failure;
  tr_unlock(&step->master->mutex);
  if (final_turn) tr_record_end(step, final_turn->is_traced, failure);
  TR_LIST_FOR_EACH (link, &due) {
    tr_run_call_t *turn = TR_CONTAINER_OF(link, tr_run_call_t, link);
    tr_cancel_unwatch(turn->cancel, &turn->watch);
    if (turn->deadline != TR_NEVER) tr_timer_stop(step->master->options.device->env->timers, &turn->timer);
    bool has_traces = turn->is_traced && turn->is_last && !failure;
    turn->done(turn, tr_status_clone(failure),
               &(tr_step_results_t){step->fetches, has_traces ? step->traces : NULL, step->program});
    tr_release(&step->object);
  }
}

static void send_abort(const tr_step_t *step, tr_peer_t *peer) {
  tr_packet_t packet = {.kind = TR_PACKET_ABORT, .id = tr_step_id(step)};
  tr_packet_set_status(&packet, step->failure);
  tr_peer_notify(peer, &packet);
}

// The aborts go out before the client is answered, so they are ahead of its next step.
void tr_step_fail(tr_step_t *step, tr_status_t status) {
  tr_lock(&step->master->mutex);
  bool is_first = !step->failure;
  tr_status_keep_first(&step->failure, status);
  int32_t member_count = is_first ? step->member_count : 0;
  tr_unlock(&step->master->mutex);
  if (!is_first) return;
  for (int32_t i = 0; i < member_count; i++) send_abort(step, step->members[i].peer);
  tr_lock(&step->master->mutex);
  step->is_aborted = true;
  unlock_and_end_due_turns(step);
}

static void on_cancel(tr_watch_t *watch) {
  const tr_run_call_t *turn = TR_CONTAINER_OF(watch, tr_run_call_t, watch);
  TR_AUTO_STEP *step = tr_step_retain(turn->step);
  tr_step_fail(step, tr_cancel_reason(turn->cancel));
}

static void stop_being_busy(tr_step_t *step, tr_run_call_t *turn) {
  tr_lock(&step->master->mutex);
  turn->is_busy = false;
  unlock_and_end_due_turns(step);
}

// The turn is busy, and the program is ready.
static void play(tr_step_t *step, tr_run_call_t *turn, bool is_first) {
  tr_status_t status = tr_run_call_send(turn, is_first);
  if (status) tr_step_fail(step, status);
  stop_being_busy(step, turn);
}

// The first turn may have ended meanwhile, but only by a failure.
static void on_program_ready(tr_prepared_graph_waiter_t *waiter, tr_status_t status) {
  TR_AUTO_STEP *step = TR_CONTAINER_OF(waiter, tr_step_t, waiter);
  if (status) tr_step_fail(step, status);
  tr_lock(&step->master->mutex);
  tr_run_call_t *turn = step->failure ? NULL : TR_CONTAINER_OF(step->turns.next, tr_run_call_t, link);
  if (turn) turn->is_busy = true;
  tr_unlock(&step->master->mutex);
  if (turn) play(step, turn, true);
}

static void mark(tr_step_t *step, const tr_run_call_t *turn, bool is_used) {
  for (int32_t i = 0; i < turn->feed_count; i++) step->is_fed[turn->feeds[i].index] = is_used;
  for (int32_t i = 0; i < turn->fetch_count; i++) step->is_asked_for[turn->fetches[i]] = is_used;
}

// Each feed and each fetch of a partial run is used once, and a fetch only after the feeds that it needs.
static tr_status_t claim_instalment_locked(tr_step_t *step, const tr_run_call_t *turn) {
  const tr_signature_t *names = signature_of(step);
  TR_REQUIRE(step->members, "the partial run is not set up yet");
  for (int32_t i = 0; i < turn->feed_count; i++) {
    TR_REQUIRE(!step->is_fed[turn->feeds[i].index], "The feed %s has already been fed.",
               names->feeds.items[turn->feeds[i].index]);
  }
  for (int32_t i = 0; i < turn->fetch_count; i++) {
    TR_REQUIRE(!step->is_asked_for[turn->fetches[i]], "The fetch %s has already been fetched.",
               names->fetches.items[turn->fetches[i]]);
  }
  mark(step, turn, true);
  int32_t fetch;
  int32_t feed;
  tr_status_t status =
      tr_reach_find_unfed(&step->program->reach, turn->fetches, turn->fetch_count, step->is_fed, &fetch, &feed);
  if (!status && fetch >= 0) {
    status = tr_invalid("Fetch %s can't be computed from the feeds that have been fed so far: it needs %s",
                        names->fetches.items[fetch], names->feeds.items[feed]);
  }
  if (status) mark(step, turn, false);
  return status;
}

static tr_status_t admit_locked(tr_step_t *step, tr_run_call_t *turn) {
  bool sets_up = step->program->spec.is_partial && !step->has_had_turn;
  if (step->has_had_turn && !step->failure) TR_TRY(claim_instalment_locked(step, turn));
  step->unused_count -= turn->feed_count + turn->fetch_count;
  turn->is_last = !sets_up && step->unused_count == 0;
  turn->starts = !sets_up && !step->is_started && !step->failure;
  turn->is_busy = true;
  turn->step = tr_step_retain(step);
  step->is_started |= turn->starts;
  step->has_had_turn = true;
  step->program->session->turn_count++;
  tr_list_append(&step->turns, &turn->link);
  return TR_OK;
}

void tr_step_run(tr_step_t *step, tr_run_call_t *turn) {
  tr_lock(&step->master->mutex);
  bool is_first = !step->has_had_turn;
  tr_status_t status = admit_locked(step, turn);
  tr_unlock(&step->master->mutex);
  if (status) {
    turn->done(turn, status, NULL);
    return;
  }
  if (!tr_cancel_watch(turn->cancel, &turn->watch, on_cancel)) tr_step_fail(step, tr_cancel_reason(turn->cancel));
  if (turn->deadline != TR_NEVER) tr_run_call_watch_deadline(turn);
  if (!is_first) {
    play(step, turn, false);
    return;
  }
  stop_being_busy(step, turn);
  tr_step_retain(step)->waiter.ready = on_program_ready;
  tr_prepared_graph_await(step->program, &step->waiter);
}

void tr_step_receive_fetch(tr_master_t *master, tr_packet_t *packet) {
  tr_lock(&master->mutex);
  TR_AUTO_STEP *step = tr_step_find_locked(master, packet->id);
  uint64_t index = TR_FIELDS(tensor, packet)->key.edge;
  bool is_expected =
      step && index < (uint64_t)signature_of(step)->fetches.count && !tr_tensor_is_set(&step->fetches[index]);
  if (is_expected && tr_tensor_is_set(&packet->payload)) {
    tr_tensor_move(&packet->payload, &step->fetches[index]);
    step->missing_count--;
    unlock_and_end_due_turns(step);
    return;
  }
  tr_unlock(&master->mutex);
  if (!is_expected) return;
  const char *name = signature_of(step)->fetches.items[index];
  tr_step_fail(step,
               packet->failure
                   ? tr_status_annotate(tr_status_clone(packet->failure), "fetching '%s'", name)
                   : tr_error(TR_INTERNAL, "the fetch '%s' has no value: it is on a branch that was not taken", name));
}

int32_t tr_step_find_member_locked(const tr_step_t *step, const tr_peer_t *peer) {
  for (int32_t i = 0; i < step->member_count; i++) {
    if (step->members[i].peer == peer) return i;
  }
  return -1;
}

void tr_step_receive_finish(tr_master_t *master, const tr_peer_t *from, tr_packet_t *packet) {
  tr_status_t status = tr_packet_status(packet);
  tr_lock(&master->mutex);
  TR_AUTO_STEP *step = tr_step_find_locked(master, packet->id);
  int32_t member = step ? tr_step_find_member_locked(step, from) : -1;
  if (member >= 0 && !status && !step->members[member].has_finished) {
    step->members[member].has_finished = true;
    step->running_count--;
    if (packet->payload.dtype == TR_UINT8) tr_tensor_move(&packet->payload, &step->traces[member]);
    unlock_and_end_due_turns(step);
    return;
  }
  tr_unlock(&master->mutex);
  if (member >= 0 && status) {
    tr_step_fail(step, tr_status_blame(status, (tr_origin_t){.task = tr_step_task(step, member)->name}));
  } else {
    tr_status_free(status);
  }
}

void tr_steps_end_all(tr_session_t *session, tr_status_t reason) {
  for (;;) {
    tr_lock(&session->master->mutex);
    tr_list_t *first = tr_list_first(&session->steps);
    TR_AUTO_STEP *step = first ? tr_step_retain(TR_CONTAINER_OF(first, tr_step_t, place_in_session)) : NULL;
    if (step) unlist_locked(step);
    tr_unlock(&session->master->mutex);
    if (!step) return;
    tr_step_fail(step, tr_status_clone(reason));
  }
}
