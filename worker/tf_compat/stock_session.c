#include "worker/tf_compat/stock_session.h"

#include <stdlib.h>

#include "base/alloc.h"
#include "base/random.h"
#include "graph/cluster_def.h"
#include "proto/worker_service.h"

// What a session knows of the stock master that made it. It is one block of memory.
typedef struct {
  tr_polled_master_t polled;
  tr_mutex_t mutex;    // Guards `is_configured`, and the session's settings until that is set.
  bool is_configured;  // The settings come only with the first graph.
  int32_t position;    // The master's in the session's cluster, or -1 if that is not known.
  uint64_t incarnation;
  const char *task;
  char handle[];
} stock_master_t;

// NULL for a session that no stock master has made.
static stock_master_t *master_of(const tr_worker_session_t *session) {
  return (stock_master_t *)tr_worker_session_polled_master(session);
}

static uint64_t id_of(const char *handle) { return tr_str_hash(tr_str(handle)) | 1; }

// Returns a new reference, or NULL. Any use of a session is a sign of its master's life.
static tr_worker_session_t *find(const tr_worker_modules_t *worker, const char *handle) {
  tr_worker_session_t *session = tr_session_table_find(worker->sessions, id_of(handle));
  if (!session || !master_of(session) || strcmp(master_of(session)->handle, handle) != 0) {
    tr_worker_session_release(&session);
    return NULL;
  }
  tr_worker_session_keep_alive(session);
  return session;
}

typedef struct {
  tr_unary_t call;
  tr_worker_session_t *session;
} poll_t;

// A master that has restarted has another incarnation, and no longer knows the session.
static tr_status_t note_sign_of_life(tr_worker_session_t *session, tr_reader_t response) {
  TR_AUTO_ARENA arena = {0};
  Tensorflow__GetStatusResponse *message;
  TR_TRY(tr_message_read(&tensorflow__get_status_response__descriptor, response, &arena, &message));
  for (size_t i = 0; i < message->n_device_attributes; i++) {
    if (message->device_attributes[i]->incarnation == master_of(session)->incarnation)
      tr_worker_session_keep_alive(session);
  }
  return TR_OK;
}

static void on_status(tr_unary_t *call, tr_status_t status, tr_reader_t response) {
  TR_AUTO_FREE poll_t *poll = TR_CONTAINER_OF(call, poll_t, call);
  tr_status_free(status ? status : note_sign_of_life(poll->session, response));
  tr_worker_session_release(&poll->session);
}

static void poll_master(tr_worker_session_t *session) {
  poll_t *poll = tr_alloc(sizeof *poll);
  if (!poll) return;
  *poll = (poll_t){{.address = session->cluster.tasks.items[master_of(session)->position].address,
                    .method = TR_WORKER_PATH("GetStatus"),
                    .done = on_status},
                   (tr_worker_session_t *)tr_retain(&session->object)};
  tr_unary_start_message(tr_links_async_client(tr_worker_session_env(session)->options.links), &poll->call, NULL);
}

static tr_status_t set_master(tr_worker_session_t *session, const Tensorflow__CreateWorkerSessionRequest *request,
                              bool is_renamed) {
  size_t handle_size = strlen(request->session_handle) + 1;
  size_t task_size = strlen(request->master_task) + 1;
  stock_master_t *master = tr_alloc_array(1, sizeof *master + handle_size + task_size);
  if (!master) return tr_out_of_memory();
  memcpy(master->handle, request->session_handle, handle_size);
  master->task = memcpy(master->handle + handle_size, request->master_task, task_size);
  master->incarnation = (uint64_t)request->master_incarnation;
  // In a propagated cluster, the name that the master was started with may belong to another task.
  master->position = is_renamed ? -1 : tr_cluster_find_name(&session->cluster, tr_str(master->task));
  master->polled.poll = master->position >= 0 ? poll_master : NULL;
  tr_worker_session_set_polled_master(session, &master->polled);
  return TR_OK;
}

static bool is_superseded(const tr_worker_session_t *session, void *context) {
  const stock_master_t *newer = context;
  const stock_master_t *master = master_of(session);
  return master && master->incarnation != newer->incarnation && strcmp(master->task, newer->task) == 0;
}

tr_status_t tr_stock_worker_session_create(const tr_worker_modules_t *worker,
                                           const Tensorflow__CreateWorkerSessionRequest *request) {
  const tr_worker_options_t *options = &worker->env->options;
  const Tensorflow__ServerDef *server = request->server_def;
  bool is_renamed = server && server->cluster && server->cluster->n_job;
  TR_AUTO_CLUSTER_WRITER cluster = {0};
  TR_AUTO_BUF task = {0};
  if (is_renamed) TR_TRY(tr_cluster_def_write(server->cluster, &cluster));
  tr_buf_printf(&task, "%s:%d", is_renamed ? server->job_name : options->task->job,
                is_renamed ? server->task_index : options->task->index);
  TR_TRY(tr_buf_status(&task));
  tr_worker_session_spec_t spec = {.id = id_of(request->session_handle),
                                   .cluster = is_renamed ? cluster.spec.data : options->cluster_spec,
                                   .task = task.data,
                                   .is_isolated = request->isolate_session_state};
  TR_AUTO_WORKER_SESSION *session = NULL;
  TR_TRY(tr_worker_session_create(worker->sessions, &spec, &session));
  if (spec.is_isolated) tr_worker_session_set_owner(session, spec.id, "", request->session_handle);
  TR_TRY(set_master(session, request, is_renamed));
  if (*request->master_task) tr_session_table_close_if(worker->sessions, is_superseded, master_of(session));
  tr_release(&tr_session_table_add(worker->sessions, spec.id, session)->object);
  return TR_OK;
}

void tr_stock_worker_session_delete(const tr_worker_modules_t *worker, const char *handle) {
  tr_worker_session_close(find(worker, handle));
}

static tr_status_t missing(const tr_worker_modules_t *worker, const char *kind, const char *handle) {
  return tr_error(TR_ABORTED, "%s has no %s '%.200s': it was closed or has expired, or the task has restarted",
                  worker->env->options.task->name, kind, handle);
}

static tr_status_t configure_once(tr_worker_session_t *session, const Tensorflow__RegisterGraphRequest *request) {
  Tensorflow__ConfigProto config = TENSORFLOW__CONFIG_PROTO__INIT;
  if (request->config_proto) config = *request->config_proto;
  if (request->graph_options) config.graph_options = request->graph_options;
  stock_master_t *master = master_of(session);
  tr_lock(&master->mutex);
  tr_status_t status = master->is_configured ? TR_OK : tr_worker_session_configure(session, &config);
  master->is_configured = !status;
  tr_unlock(&master->mutex);
  return status;
}

// A stock master leaves calls in its partitions, and such control flow as it is told not to lower. The graphs of the
// default session have nothing to do with each other, so they share no kernels.
tr_status_t tr_stock_graph_register(const tr_worker_modules_t *worker, const Tensorflow__RegisterGraphRequest *request,
                                    tr_arena_t *arena, uint64_t *out_id) {
  static const Tensorflow__CreateWorkerSessionRequest default_session = TENSORFLOW__CREATE_WORKER_SESSION_REQUEST__INIT;
  const char *handle = request->create_worker_session_called ? request->session_handle : "";
  if (!*handle) TR_TRY(tr_stock_worker_session_create(worker, &default_session));
  TR_AUTO_WORKER_SESSION *session = find(worker, handle);
  if (!session) return missing(worker, "session", handle);
  TR_TRY(configure_once(session, request));
  *out_id = tr_random_id();
  return tr_partition_table_register(worker->partitions, session,
                                     &(tr_partition_spec_t){.id = *out_id,
                                                            .def = request->graph_def,
                                                            .arena = arena,
                                                            .pulls_all_edges = true,
                                                            .needs_lowering = true,
                                                            .keeps_graph_def = true,
                                                            .has_own_kernels = !*handle});
}

tr_status_t tr_stock_graph_find(const tr_worker_modules_t *worker, bool has_session, const char *session_handle,
                                const char *graph_handle, tr_worker_partition_t **out_partition) {
  *out_partition = NULL;
  TR_AUTO_WORKER_SESSION *session = find(worker, has_session ? session_handle : "");
  if (!session && has_session) return missing(worker, "session", session_handle);
  TR_AUTO_PARTITION *partition = tr_partition_table_find(worker->partitions, strtoull(graph_handle, NULL, 16));
  if (!partition || partition->session != session || !partition->pulls_all_edges)
    return missing(worker, "graph", graph_handle);
  *out_partition = (tr_worker_partition_t *)tr_retain(&partition->object);
  return TR_OK;
}
