// Fails the steps that a broken link concerns.
#include "master/step_state.h"

// Gives the failure that a step should end with, or OK to leave it alone. It is called under the lock.
typedef tr_status_t verdict_fn(const tr_step_t *step, const void *context);

static void fail_steps(tr_master_t *master, verdict_fn *verdict, const void *context) {
  for (bool is_done = false; !is_done;) {
    tr_step_t *steps[64];
    tr_status_t failures[TR_COUNT_OF(steps)];
    size_t count = 0;
    tr_lock(&master->mutex);
    for (tr_entry_t *entry = NULL; count < TR_COUNT_OF(steps) && (entry = tr_table_next(&master->steps, entry));) {
      tr_step_t *step = TR_CONTAINER_OF(entry, tr_step_t, entry);
      if (!step->failure && (failures[count] = verdict(step, context))) steps[count++] = tr_step_retain(step);
    }
    tr_unlock(&master->mutex);
    for (size_t i = 0; i < count; i++) {
      tr_step_fail(steps[i], failures[i]);
      tr_step_release(&steps[i]);
    }
    is_done = count < TR_COUNT_OF(steps);
  }
}

typedef struct {
  const tr_peer_t *peer;
  tr_status_t reason;
} lost_peer_t;

static tr_status_t judge_lost_peer(const tr_step_t *step, const void *context) {
  const lost_peer_t *lost = context;
  int32_t member = tr_step_find_member_locked(step, lost->peer);
  return member < 0 ? TR_OK
                    : tr_master_blame_link(step->master, step->program->shares.items[member].task,
                                           tr_status_clone(lost->reason));
}

void tr_steps_lose_peer(tr_master_t *master, const tr_peer_t *peer, tr_status_t reason) {
  fail_steps(master, judge_lost_peer, &(lost_peer_t){peer, reason});
}

static tr_status_t judge_lost_link(const tr_step_t *step, const void *context) {
  const tr_packet_t *packet = context;
  int ends = 0;
  for (int32_t i = 0; step->program->session->entry.hash == packet->id && i < step->member_count; i++) {
    uint64_t task = (uint64_t)step->program->shares.items[i].task;
    ends += task == packet->lost.reporter || task == packet->lost.task;
  }
  if (ends < 2) return TR_OK;
  const tr_task_t *task = tr_master_task(step->master, (int32_t)packet->lost.task);
  return tr_error(TR_UNAVAILABLE, "%s cannot reach %s at %s: %.*s",
                  tr_master_task(step->master, (int32_t)packet->lost.reporter)->name, task->name, task->address,
                  TR_STR_ARGS(tr_packet_bytes(packet)));
}

void tr_steps_lose_link_between_tasks(tr_master_t *master, const tr_packet_t *packet) {
  fail_steps(master, judge_lost_link, packet);
}
