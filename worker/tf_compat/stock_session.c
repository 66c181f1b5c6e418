// Sessions and graphs by the handles that stock masters know them by.
#include <stdlib.h>

#include "base/alloc.h"
#include "base/random.h"
#include "base/sweep.h"
#include "graph/cluster_def.h"
#include "worker/state.h"
#include "worker/tf_compat/service.h"

static uint64_t id_of(const char *handle) { return tr_str_hash(tr_str(handle)) | 1; }

// A new reference, or NULL.
static tr_worker_session_t *find(tr_worker_t *worker, const char *handle) {
  tr_lock(&worker->mutex);
  tr_worker_session_t *session = tr_worker_find_session_locked(worker, id_of(handle));
  if (session && (!session->stock_master || strcmp(session->stock_master->handle, handle) != 0)) session = NULL;
  if (session) session->orphan_sweeps = 0;
  tr_retain((tr_object_t *)session);
  tr_unlock(&worker->mutex);
  return session;
}

static tr_status_t describe_master(tr_worker_session_t *session, const Tensorflow__CreateWorkerSessionRequest *request,
                                   bool is_renamed) {
  size_t handle_size = strlen(request->session_handle) + 1;
  size_t task_size = strlen(request->master_task) + 1;
  tr_stock_master_t *master = session->stock_master = tr_alloc_array(1, sizeof *master + handle_size + task_size);
  if (!master) return tr_out_of_memory();
  memcpy(master->handle, request->session_handle, handle_size);
  master->task = memcpy(master->handle + handle_size, request->master_task, task_size);
  master->incarnation = (uint64_t)request->master_incarnation;
  // In a propagated cluster, the name that the master was started with may belong to another task.
  master->position = is_renamed ? -1 : tr_cluster_find_name(&session->cluster, tr_str(master->task));
  return TR_OK;
}

static void *retain_if_superseded(tr_entry_t *entry, void *context) {
  const tr_stock_master_t *newer = context;
  tr_worker_session_t *session = TR_CONTAINER_OF(entry, tr_worker_session_t, entry);
  const tr_stock_master_t *master = session->stock_master;
  bool is_superseded = master && master->incarnation != newer->incarnation && strcmp(master->task, newer->task) == 0;
  return is_superseded ? tr_retain(&session->object) : NULL;
}

static void close_session(void *session, TR_UNUSED void *context) { tr_worker_session_close(session); }

tr_status_t tr_stock_session_create(tr_worker_t *worker, const Tensorflow__CreateWorkerSessionRequest *request) {
  const Tensorflow__ServerDef *server = request->server_def;
  bool is_renamed = server && server->cluster && server->cluster->n_job;
  TR_AUTO_CLUSTER_WRITER cluster = {0};
  TR_AUTO_BUF task = {0};
  if (is_renamed) TR_TRY(tr_cluster_def_write(server->cluster, &cluster));
  tr_buf_printf(&task, "%s:%d", is_renamed ? server->job_name : worker->options.task->job,
                is_renamed ? server->task_index : worker->options.task->index);
  TR_TRY(tr_buf_status(&task));
  tr_worker_session_spec_t spec = {.id = id_of(request->session_handle),
                                   .cluster = is_renamed ? cluster.spec.data : worker->options.cluster_spec,
                                   .task = task.data,
                                   .is_isolated = request->isolate_session_state};
  TR_AUTO_WORKER_SESSION *session = NULL;
  TR_TRY(tr_worker_session_create(worker, &spec, &session));
  if (spec.is_isolated) tr_worker_session_set_owner(session, spec.id, "", request->session_handle);
  TR_TRY(describe_master(session, request, is_renamed));
  if (*request->master_task)
    tr_table_sweep(&worker->sessions, &worker->mutex, retain_if_superseded, close_session, session->stock_master);
  tr_lock(&worker->mutex);
  if (!tr_worker_find_session_locked(worker, spec.id)) tr_worker_add_session_locked(session, spec.id);
  tr_unlock(&worker->mutex);
  return TR_OK;
}

void tr_stock_session_delete(tr_worker_t *worker, const char *handle) { tr_worker_session_close(find(worker, handle)); }

static tr_status_t missing(const tr_worker_t *worker, const char *kind, const char *handle) {
  return tr_error(TR_ABORTED, "%s has no %s '%.200s': it was closed or has expired, or the task has restarted",
                  worker->options.task->name, kind, handle);
}

static tr_status_t configure_once(tr_worker_session_t *session, const Tensorflow__RegisterGraphRequest *request) {
  Tensorflow__ConfigProto config = TENSORFLOW__CONFIG_PROTO__INIT;
  if (request->config_proto) config = *request->config_proto;
  if (request->graph_options) config.graph_options = request->graph_options;
  tr_stock_master_t *master = session->stock_master;
  tr_lock(&master->mutex);
  tr_status_t status = master->is_configured ? TR_OK : tr_worker_session_configure(session, &config);
  master->is_configured = !status;
  tr_unlock(&master->mutex);
  return status;
}

// The graphs of the default session have nothing to do with each other, so they share no kernels.
tr_status_t tr_stock_graph_register(tr_worker_t *worker, const Tensorflow__RegisterGraphRequest *request,
                                    tr_arena_t *arena, uint64_t *out_id) {
  static const Tensorflow__CreateWorkerSessionRequest default_session = TENSORFLOW__CREATE_WORKER_SESSION_REQUEST__INIT;
  const char *handle = request->create_worker_session_called ? request->session_handle : "";
  if (!*handle) TR_TRY(tr_stock_session_create(worker, &default_session));
  TR_AUTO_WORKER_SESSION *session = find(worker, handle);
  if (!session) return missing(worker, "session", handle);
  TR_TRY(configure_once(session, request));
  *out_id = tr_random_id();
  return tr_worker_register_partition(session,
                                      &(tr_registration_t){*out_id, request->graph_def, arena, true, !*handle});
}

tr_status_t tr_stock_graph_find(tr_worker_t *worker, bool has_session, const char *session_handle,
                                const char *graph_handle, tr_worker_partition_t **out_partition) {
  *out_partition = NULL;
  TR_AUTO_WORKER_SESSION *session = find(worker, has_session ? session_handle : "");
  if (!session && has_session) return missing(worker, "session", session_handle);
  uint64_t id = strtoull(graph_handle, NULL, 16);
  tr_lock(&worker->mutex);
  *out_partition = tr_worker_find_partition_locked(worker, id);
  tr_unlock(&worker->mutex);
  return *out_partition && (*out_partition)->session == session ? TR_OK : missing(worker, "graph", graph_handle);
}

typedef struct {
  tr_unary_t call;
  tr_worker_session_t *session;
} check_t;

static tr_status_t note_sign_of_life(tr_worker_session_t *session, tr_reader_t response) {
  TR_AUTO_ARENA arena = {0};
  Tensorflow__GetStatusResponse *message;
  TR_TRY(tr_message_read(&tensorflow__get_status_response__descriptor, response, &arena, &message));
  tr_lock(&session->worker->mutex);
  for (size_t i = 0; i < message->n_device_attributes; i++) {
    if (message->device_attributes[i]->incarnation == session->stock_master->incarnation) session->orphan_sweeps = 0;
  }
  tr_unlock(&session->worker->mutex);
  return TR_OK;
}

static void on_status(tr_unary_t *call, tr_status_t status, tr_reader_t response) {
  TR_AUTO_FREE check_t *check = TR_CONTAINER_OF(call, check_t, call);
  tr_status_free(status ? status : note_sign_of_life(check->session, response));
  tr_worker_session_release(&check->session);
}

void tr_stock_session_check_master(tr_worker_session_t *session) {
  check_t *check = tr_alloc(sizeof *check);
  if (!check) return;
  *check = (check_t){{.address = session->cluster.tasks.items[session->stock_master->position].address,
                      .method = TR_WORKER_PATH("GetStatus"),
                      .done = on_status},
                     (tr_worker_session_t *)tr_retain(&session->object)};
  tr_unary_start_message(tr_links_async_client(session->worker->options.links), &check->call, NULL);
}
