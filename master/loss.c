// Fails the steps that a broken link concerns.
#include "base/sweep.h"
#include "master/step_state.h"

typedef struct {
  const tr_peer_t *peer;
  tr_status_t reason;
} lost_peer_t;

static void *retain_if_member(tr_entry_t *entry, void *context) {
  tr_step_t *step = TR_CONTAINER_OF(entry, tr_step_t, entry);
  bool is_hit = !step->failure && tr_step_find_member_locked(step, ((const lost_peer_t *)context)->peer) >= 0;
  return is_hit ? tr_step_retain(step) : NULL;
}

static void fail_for_member(void *item, void *context) {
  TR_AUTO_STEP *step = item;
  const lost_peer_t *lost = context;
  const tr_task_t *task = tr_step_task(step, tr_step_find_member_locked(step, lost->peer));  // Members never change.
  tr_step_fail(step, tr_master_blame_link(task, lost->peer, tr_status_clone(lost->reason)));
}

void tr_steps_lose_peer(tr_master_t *master, const tr_peer_t *peer, tr_status_t reason) {
  tr_table_sweep(&master->steps, &master->mutex, retain_if_member, fail_for_member, &(lost_peer_t){peer, reason});
}

static void *retain_if_on_both_ends(tr_entry_t *entry, void *context) {
  tr_step_t *step = TR_CONTAINER_OF(entry, tr_step_t, entry);
  const tr_packet_t *packet = context;
  int ends = 0;
  for (int32_t i = 0; step->program->session->entry.hash == packet->id && i < step->member_count; i++) {
    uint64_t task = (uint64_t)step->program->shares.items[i].task;
    ends += task == TR_FIELDS(lost, packet)->reporter || task == TR_FIELDS(lost, packet)->task;
  }
  return !step->failure && ends == 2 ? tr_step_retain(step) : NULL;
}

static void fail_for_link(void *item, void *context) {
  TR_AUTO_STEP *step = item;
  const tr_packet_t *packet = context;
  const tr_cluster_view_t *roster = &step->program->session->roster;
  const tr_task_t *task = tr_cluster_view_task(roster, (int32_t)TR_FIELDS(lost, packet)->task);
  tr_status_t status = tr_error(TR_UNAVAILABLE, "%s cannot reach %s at %s: %.*s",
                                tr_cluster_view_task(roster, (int32_t)TR_FIELDS(lost, packet)->reporter)->name,
                                task->name, task->address, TR_STR_ARGS(tr_packet_bytes(packet)));
  tr_step_fail(step, tr_status_blame(status, (tr_origin_t){.task = task->name}));
}

void tr_steps_lose_link_between_tasks(tr_master_t *master, const tr_packet_t *packet) {
  tr_table_sweep(&master->steps, &master->mutex, retain_if_on_both_ends, fail_for_link, (void *)packet);
}
