// A step whose deadline is near asks its tasks what they are waiting for, so that its error can say so.
#include "master/fan_out.h"
#include "master/pending_reply.h"
#include "master/step_state.h"

static void describe_members_locked(const tr_step_t *step, tr_buf_t *text) {
  for (int32_t i = 0; i < step->member_count; i++) {
    const tr_member_t *member = &step->members[i];
    if (member->has_finished) continue;
    const tr_task_t *task = tr_step_task(step, i);
    if (text->size) tr_buf_printf(text, "; ");
    if (tr_tensor_is_set(&member->awaited)) {
      tr_buf_printf(text, "%.*s on %s", (int)member->awaited.count, (const char *)tr_tensor_data(&member->awaited),
                    task->name);
    } else {
      tr_buf_printf(text, "an answer from %s at %s", task->name, task->address);
    }
  }
  if (!text->size) tr_buf_printf(text, "fetched tensors on their way to the master");
}

static void give_up(tr_timer_t *timer) {
  TR_AUTO_STEP *step = tr_step_retain(TR_CONTAINER_OF(timer, tr_run_call_t, timer)->step);
  TR_AUTO_BUF awaited = {0};
  tr_lock(&step->master->mutex);
  if (step->members) {
    describe_members_locked(step, &awaited);
  } else {
    tr_fan_outs_describe_locked(step->master, step->program, &awaited);
  }
  tr_unlock(&step->master->mutex);
  tr_step_fail(step, tr_deadline_error(tr_buf_str(&awaited)));
}

// The members never change once they are there.
static void probe(tr_timer_t *timer) {
  tr_run_call_t *turn = TR_CONTAINER_OF(timer, tr_run_call_t, timer);
  TR_AUTO_STEP *step = tr_step_retain(turn->step);
  tr_timer_start(step->master->options.device->env->timers, timer, turn->answer_time, give_up);
  tr_lock(&step->master->mutex);
  int32_t member_count = step->member_count;
  tr_unlock(&step->master->mutex);
  for (int32_t i = 0; i < member_count; i++)
    tr_peer_notify(step->members[i].peer, &(tr_packet_t){.kind = TR_PACKET_PROBE, .id = tr_step_id(step)});
}

void tr_run_call_watch_deadline(tr_run_call_t *turn) {
  turn->answer_time = tr_answer_time(turn->deadline);
  turn->timer = (tr_timer_t){0};
  tr_timer_start(turn->step->master->options.device->env->timers, &turn->timer, tr_answer_time(turn->answer_time),
                 probe);
}

void tr_step_receive_awaited(tr_master_t *master, const tr_peer_t *from, tr_packet_t *packet) {
  tr_lock(&master->mutex);
  TR_AUTO_STEP *step = tr_step_find_locked(master, packet->id);
  int32_t member = step ? tr_step_find_member_locked(step, from) : -1;
  TR_AUTO_TENSOR former = {0};
  if (member >= 0 && packet->payload.dtype == TR_UINT8 && packet->payload.count <= INT16_MAX) {
    tr_tensor_move(&step->members[member].awaited, &former);
    tr_tensor_move(&packet->payload, &step->members[member].awaited);
  }
  tr_unlock(&master->mutex);
}
