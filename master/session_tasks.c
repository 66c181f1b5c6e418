#include "master/session_tasks.h"

#include "base/alloc.h"
#include "master/handle.h"
#include "master/session_internal.h"
#include "master/task_link.h"
#include "worker/packets.h"

typedef struct {
  enum { UNUSED, REQUESTED, CONFIRMED } phase;
  bool is_stock;
  bool needs_claim;
} task_state_t;

struct tr_session_tasks {
  const tr_master_options_t *options;
  const tr_cluster_view_t *view;
  uint64_t session_id;
  tr_handle_text_t handle;
  tr_stock_session_t stock_session;
  tr_known_constants_t constants;
  tr_mutex_t mutex;  // Guards `states`. No other lock is taken while it is held.
  task_state_t states[];
};

tr_status_t tr_session_tasks_create(const tr_master_options_t *options, const tr_cluster_view_t *view,
                                    uint64_t session_id, const Tensorflow__ConfigProto *config,
                                    Tensorflow__VersionDef *versions, tr_session_tasks_t **out_tasks) {
  tr_session_tasks_t *tasks = *out_tasks =
      tr_alloc_array(1, sizeof *tasks + (size_t)tr_cluster_view_count(view) * sizeof(task_state_t));
  if (!tasks) return tr_out_of_memory();
  tasks->options = options;
  tasks->view = view;
  tasks->session_id = session_id;
  tasks->handle = tr_handle_format(session_id);
  tasks->stock_session = (tr_stock_session_t){.links = options->links,
                                              .memory = options->memory,
                                              .handle = tasks->handle.text,
                                              .config = config,
                                              .versions = versions,
                                              .cluster = view->cluster,
                                              .is_propagated = view->is_propagated,
                                              .master_task = tr_cluster_view_own_task(view),
                                              .master_incarnation = options->incarnation};
  return TR_OK;
}

static const char *address_of(const tr_session_tasks_t *tasks, int32_t task) {
  return tr_cluster_view_task(tasks->view, task)->address;
}

static void send_close(const tr_session_tasks_t *tasks, int32_t task, uint64_t session_id) {
  Tryst__V1__TaskRequest request = TRYST__V1__TASK_REQUEST__INIT;
  request.request_case = TRYST__V1__TASK_REQUEST__REQUEST_CLOSE_SESSION;
  request.close_session = session_id;
  tr_task_link_notify(tasks->options, address_of(tasks, task), &request);
}

void tr_session_tasks_destroy(tr_session_tasks_t *tasks) {
  if (!tasks) return;
  for (int32_t task = 0; task < tr_cluster_view_count(tasks->view); task++) {
    if (tasks->states[task].is_stock) {
      tr_stock_delete_session(&tasks->stock_session, task);
    } else if (tasks->states[task].phase != UNUSED) {
      send_close(tasks, task, tasks->session_id);
    }
  }
  tr_known_constants_deinit(&tasks->constants);
  tr_free(tasks);
}

tr_known_constants_t *tr_session_tasks_constants(tr_session_tasks_t *tasks) { return &tasks->constants; }

const tr_stock_session_t *tr_session_tasks_stock_session(const tr_session_tasks_t *tasks) {
  return &tasks->stock_session;
}

bool tr_session_tasks_note_request(tr_session_tasks_t *tasks, int32_t task, bool is_stock) {
  task_state_t *state = &tasks->states[task];
  tr_lock(&tasks->mutex);
  bool is_confirmed = state->phase == CONFIRMED;
  if (!is_confirmed) state->phase = REQUESTED;
  state->is_stock = is_stock;
  tr_unlock(&tasks->mutex);
  return is_confirmed;
}

bool tr_session_tasks_is_stock(tr_session_tasks_t *tasks, int32_t task) {
  tr_lock(&tasks->mutex);
  bool is_stock = tasks->states[task].is_stock;
  tr_unlock(&tasks->mutex);
  return is_stock;
}

void tr_session_tasks_note_confirmed(tr_session_tasks_t *tasks, int32_t task) {
  tr_lock(&tasks->mutex);
  tasks->states[task].phase = CONFIRMED;
  tr_unlock(&tasks->mutex);
}

bool tr_session_tasks_note_lost_link(tr_session_tasks_t *tasks, const char *address) {
  bool needs_claim = false;
  tr_lock(&tasks->mutex);
  for (int32_t task = 0; task < tr_cluster_view_count(tasks->view); task++) {
    task_state_t *state = &tasks->states[task];
    if (state->phase != CONFIRMED || state->is_stock) continue;
    state->needs_claim |= strcmp(address_of(tasks, task), address) == 0;
    needs_claim |= state->needs_claim;
  }
  tr_unlock(&tasks->mutex);
  return needs_claim;
}

bool tr_session_tasks_take_claim(tr_session_tasks_t *tasks, int32_t task) {
  tr_lock(&tasks->mutex);
  bool needs_claim = tasks->states[task].needs_claim;
  tasks->states[task].needs_claim = false;
  tr_unlock(&tasks->mutex);
  return needs_claim;
}

void tr_session_tasks_send_leave(tr_session_tasks_t *tasks) {
  for (int32_t task = 0; task < tr_cluster_view_count(tasks->view); task++) {
    tr_lock(&tasks->mutex);
    task_state_t state = tasks->states[task];
    tr_unlock(&tasks->mutex);
    if (state.phase == UNUSED || state.is_stock) continue;
    tr_peer_t *link = NULL;
    tr_status_free(tr_links_find(tasks->options->links, address_of(tasks, task), false, &link));
    if (link) tr_peer_notify(link, &(tr_packet_t){.kind = TR_PACKET_LEAVE, .id = tasks->session_id});
    tr_peer_release(link);
  }
}

// The session's first registrations will use the link that this opens, so the link must wait for the task to start.
void tr_session_tasks_evict(const tr_session_tasks_t *tasks, int32_t task, uint64_t other_id) {
  tr_peer_t *link;
  tr_status_free(tr_links_find(tasks->options->links, address_of(tasks, task), true, &link));
  send_close(tasks, task, other_id);
  tr_peer_release(link);
}
