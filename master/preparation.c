// Registers a program's partitions. Unless all their tasks are on the link already, it first finds out what those are.
#include "base/alloc.h"
#include "master/stock.h"

static void end(tr_draft_t *draft) {
  tr_arena_deinit(&draft->arena);
  tr_free(draft);
}

static void fail(tr_prepared_graph_t *program, tr_status_t status) {
  end(program->draft);
  tr_prepared_graph_settle(program, status);
}

// Fails the program if it gives NULL.
static tr_fan_out_t *inquire(tr_prepared_graph_t *program, tr_fan_out_done_fn *done) {
  tr_fan_out_t *inquiry = tr_fan_out_create(program->session->master, &program->session->roster, done, program);
  if (!inquiry) fail(program, tr_out_of_memory());
  return inquiry;
}

static void go_on(tr_prepared_graph_t *program, tr_status_t status, void (*next)(tr_work_t *work)) {
  if (status) {
    fail(program, status);
  } else {
    program->preparation.run = next;
    tr_streams_submit(program->session->master->options.device->env->blocking_streams, &program->preparation);
  }
}

// Returns whether the task should know the session.
static bool note_asked(tr_session_t *session, int32_t task, bool is_stock) {
  tr_attendance_t *attendance = &session->attendance[task];
  tr_lock(&session->master->mutex);
  bool has_joined = attendance->state == TR_TASK_JOINED;
  if (!has_joined) attendance->state = TR_TASK_ASKED;
  attendance->is_stock = is_stock;
  tr_unlock(&session->master->mutex);
  return has_joined;
}

static void note_joined(const tr_fan_out_t *inquiry) {
  const tr_prepared_graph_t *program = inquiry->context;
  tr_lock(&inquiry->master->mutex);
  for (const tr_question_t *answer = inquiry->questions; answer < inquiry->questions + inquiry->count; answer++) {
    if (answer->has_succeeded) program->session->attendance[answer->task].state = TR_TASK_JOINED;
  }
  tr_unlock(&inquiry->master->mutex);
}

static void registered(const tr_fan_out_t *inquiry, tr_status_t status) {
  note_joined(inquiry);
  tr_prepared_graph_settle(inquiry->context, status);
}

static void register_on_link(tr_fan_out_t *inquiry, const tr_prepared_graph_t *program,
                             const tr_partition_t *partition) {
  tr_session_t *session = program->session;
  Tryst__V1__RegisterPartition message = TRYST__V1__REGISTER_PARTITION__INIT;
  message.session = session->entry.hash;
  message.cluster = (char *)session->roster.spec;
  message.task = partition->task;
  message.config = (Tensorflow__ConfigProto *)session->config;
  message.resources_of = session->resources_of;
  message.job = session->job;
  message.partition = program->id;
  message.graph = partition->def;
  message.expects_session = note_asked(session, partition->task, false);
  Tryst__V1__TaskRequest request = TRYST__V1__TASK_REQUEST__INIT;
  request.request_case = TRYST__V1__TASK_REQUEST__REQUEST_REGISTER_PARTITION;
  request.register_partition = &message;
  tr_fan_out_ask(inquiry, partition->task, &request, NULL);
}

static void register_all(tr_work_t *work) {
  tr_prepared_graph_t *program = TR_CONTAINER_OF(work, tr_prepared_graph_t, preparation);
  tr_fan_out_t *inquiry = inquire(program, registered);
  if (!inquiry) return;
  for (int32_t i = 0; i < program->shares.count; i++) {
    const tr_partition_t *partition = &program->draft->partitions.items[i];
    if (program->shares.items[i].stock) {
      tr_stock_ask_to_register(inquiry, program->session, &program->shares.items[i], partition->def);
    } else {
      register_on_link(inquiry, program, partition);
    }
    tr_hand_over_deferred();  // This task can start to compile while the next partition is packed.
  }
  end(program->draft);
  tr_fan_out_close(inquiry);
}

static void joined(const tr_fan_out_t *inquiry, tr_status_t status) {
  note_joined(inquiry);
  go_on(inquiry->context, status, register_all);
}

static void bring_in_stock_tasks(tr_work_t *work) {
  tr_prepared_graph_t *program = TR_CONTAINER_OF(work, tr_prepared_graph_t, preparation);
  tr_status_t status = tr_stock_adapt(program);
  if (status) {
    fail(program, status);
    return;
  }
  tr_fan_out_t *inquiry = inquire(program, joined);
  if (!inquiry) return;
  for (const tr_share_t *share = program->shares.items; share < program->shares.items + program->shares.count;
       share++) {
    if (share->stock && !note_asked(program->session, share->task, true))
      tr_stock_ask_to_join(inquiry, program->session, share->task);
  }
  tr_fan_out_close(inquiry);
}

static void identified(const tr_fan_out_t *inquiry, tr_status_t status) {
  tr_prepared_graph_t *program = inquiry->context;
  bool has_stock = false;
  for (const tr_question_t *answer = inquiry->questions; answer < inquiry->questions + inquiry->count; answer++) {
    program->draft->identities[answer->task] = (tr_identity_t){answer->is_stock, answer->incarnation};
    has_stock |= answer->is_stock;
  }
  go_on(program, status, has_stock ? bring_in_stock_tasks : register_all);
}

static bool is_all_on_link(const tr_prepared_graph_t *program) {
  const tr_session_t *session = program->session;
  for (int32_t i = 0; i < program->shares.count; i++) {
    const char *address = tr_cluster_view_task(&session->roster, program->shares.items[i].task)->address;
    if (tr_links_protocol(session->master->options.links, address) != TR_PROTOCOL_LINK) return false;
  }
  return true;
}

void tr_prepared_graph_register(tr_prepared_graph_t *program, tr_status_t status) {
  tr_draft_t *draft = program->draft;
  draft->identities = TR_ARENA_NEW(&draft->arena, tr_identity_t, tr_cluster_view_count(&program->session->roster));
  if (status || !draft->identities) {
    fail(program, status ? status : tr_out_of_memory());
  } else if (program->spec.partitions || is_all_on_link(program)) {
    register_all(&program->preparation);
  } else {
    tr_fan_out_t *inquiry = inquire(program, identified);
    for (int32_t i = 0; inquiry && i < program->shares.count; i++)
      tr_fan_out_describe(inquiry, program->shares.items[i].task);
    if (inquiry) tr_fan_out_close(inquiry);
  }
}
