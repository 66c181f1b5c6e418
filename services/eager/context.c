#include "services/eager/context.h"

#include <inttypes.h>

#include "base/alloc.h"
#include "graph/cluster_def.h"
#include "monitor/log.h"
#include "services/eager/function_cache.h"

static void destroy_view(tr_object_t *object) {
  tr_view_t *view = (tr_view_t *)object;
  tr_release((tr_object_t *)view->session);
  tr_arena_deinit(&view->arena);
  tr_free(view);
}

typedef struct {
  tr_eager_context_t *context;
  const tr_view_t *former;  // Optional.
  const Tensorflow__ServerDef *server;
  Tensorflow__DeviceAttributes *const *devices;
  size_t device_count;
  tr_view_t *view;
  tr_cluster_writer_t cluster;
} viewing_t;

// The first session owns the resources. It has the context's id, by which other tasks' partitions find them.
static tr_status_t open_session(viewing_t *job) {
  tr_eager_context_t *context = job->context;
  tr_view_t *view = job->view;
  tr_worker_session_spec_t spec = {
      .id = job->former ? 0 : context->entry.hash,
      .cluster = view->cluster_spec,
      .task = tr_arena_printf(&view->arena, "%s:%d", job->server->job_name, job->server->task_index),
      .config = view->config,
      .resources = context->resources,
      .is_isolated = !job->former};
  TR_TRY(tr_worker_session_open(context->eager->options.worker, &spec, &view->session));
  tr_retain(&view->session->object);
  tr_lock(&context->mutex);
  if (!context->is_closed) tr_buf_append(&context->sessions, &view->session, sizeof(tr_worker_session_t *));
  tr_status_t status = context->is_closed ? tr_error(TR_ABORTED, "the eager context has been closed")
                                          : tr_buf_status(&context->sessions);
  tr_unlock(&context->mutex);
  if (status) tr_worker_session_close(view->session);
  return status;
}

// Placement is soft unless the client says otherwise, as it is in TensorFlow 2.
static tr_status_t copy_config(viewing_t *job) {
  Tensorflow__ConfigProto config = TENSORFLOW__CONFIG_PROTO__INIT;
  config.allow_soft_placement = true;
  if (job->server->default_session_config) config = *job->server->default_session_config;
  config.cluster_def = job->server->cluster;
  return tr_message_copy(&config, &job->view->arena, &job->view->config);
}

static tr_status_t fill_view(void *closure) {
  viewing_t *job = closure;
  tr_view_t *view = job->view;
  TR_REQUIRE(job->server && job->server->cluster, "the request has no cluster");
  TR_TRY(tr_cluster_def_write(job->server->cluster, &job->cluster));
  view->cluster_spec = tr_arena_strdup(&view->arena, tr_str(job->cluster.spec.data));
  TR_TRY(copy_config(job));
  if (job->former && strcmp(job->former->cluster_spec, view->cluster_spec) == 0) {
    view->session = (tr_worker_session_t *)tr_retain(&job->former->session->object);
  } else {
    TR_TRY(open_session(job));
  }
  const tr_cluster_t *cluster = &view->session->cluster;
  view->incarnations = TR_ARENA_NEW(&view->arena, uint64_t, cluster->tasks.count);
  for (size_t i = 0; i < job->device_count; i++) {
    int32_t task = tr_cluster_find_name(cluster, tr_str(job->devices[i]->name));
    if (task >= 0) view->incarnations[task] = job->devices[i]->incarnation;
  }
  view->incarnations[view->session->task] = tr_worker_incarnation(job->context->eager->options.worker);
  return TR_OK;
}

// Leaves the view in the job, for the caller to release even if this fails.
static tr_status_t make_view(viewing_t *job) {
  static const tr_class_t type = {"view", destroy_view};
  if (!(job->view = TR_NEW(tr_view_t))) return tr_out_of_memory();
  tr_object_init(&job->view->object, &type);
  tr_status_t status = tr_arena_guard(&job->view->arena, fill_view, job);
  tr_cluster_writer_deinit(&job->cluster);
  return status;
}

tr_view_t *tr_eager_context_view(tr_eager_context_t *context) {
  tr_lock(&context->mutex);
  tr_view_t *view = (tr_view_t *)tr_retain(&context->view->object);
  tr_unlock(&context->mutex);
  return view;
}

uint64_t tr_eager_context_view_id(tr_eager_context_t *context) {
  tr_lock(&context->mutex);
  uint64_t id = context->view_id;
  tr_unlock(&context->mutex);
  return id;
}

static void destroy(tr_object_t *object) {
  tr_eager_context_t *context = (tr_eager_context_t *)object;
  tr_eager_t *eager = context->eager;
  tr_timer_stop(eager->options.device->env->timers, &context->timer);
  tr_definitions_clear(&context->definitions);
  tr_table_deinit(&context->routines);
  tr_status_free(context->line.failure);
  tr_release((tr_object_t *)context->handles);
  tr_release((tr_object_t *)context->view);
  tr_resources_release(context->resources);
  tr_cancel_deinit(&context->closing);
  tr_free(context);
  tr_device_trim_later(eager->options.device);
  tr_lock(&eager->mutex);
  if (--eager->live_count == 0) tr_broadcast(&eager->all_gone);
  tr_unlock(&eager->mutex);
}

static tr_eager_context_t *find_locked(const tr_eager_t *eager, uint64_t id) {
  tr_entry_t *entry = tr_table_find(&eager->contexts, id);
  return entry ? TR_CONTAINER_OF(entry, tr_eager_context_t, entry) : NULL;
}

void tr_eager_context_close(tr_eager_context_t *context, tr_status_t reason) {
  tr_eager_t *eager = context->eager;
  tr_lock(&eager->mutex);
  bool was_listed = find_locked(eager, context->entry.hash) == context;
  if (was_listed) tr_table_remove(&eager->contexts, &context->entry);
  tr_lock(&context->mutex);
  context->is_closed = true;
  TR_AUTO_BUF sessions = context->sessions;
  context->sessions = (tr_buf_t){0};
  tr_unlock(&context->mutex);
  tr_unlock(&eager->mutex);
  tr_cancel_fire(&context->closing, reason);
  tr_routines_drop_outdated(context);
  if (context->handles) tr_handles_close(context->handles);
  for (size_t i = 0; i < sessions.size / sizeof(tr_worker_session_t *); i++)
    tr_worker_session_close(((tr_worker_session_t **)sessions.data)[i]);
  if (was_listed) tr_release(&context->object);
}

void tr_eager_contexts_close_all(tr_eager_t *eager, tr_status_t reason) {
  tr_lock(&eager->mutex);
  for (size_t left = eager->contexts.count; left && eager->contexts.count; left--) {
    tr_eager_context_t *context = TR_CONTAINER_OF(tr_table_next(&eager->contexts, NULL), tr_eager_context_t, entry);
    tr_retain(&context->object);
    tr_unlock(&eager->mutex);
    tr_eager_context_close(context, tr_status_clone(reason));
    tr_release(&context->object);
    tr_lock(&eager->mutex);
  }
  tr_unlock(&eager->mutex);
  tr_status_free(reason);
}

static void expire(tr_work_t *work) {
  TR_AUTO_EAGER_CONTEXT *context = TR_CONTAINER_OF(work, tr_eager_context_t, expiry);
  tr_status_t reason = tr_error(TR_ABORTED, "eager context %" PRIu64 " has expired after %" PRId64 " s without a call",
                                context->entry.hash, context->lifetime / TR_SECOND);
  tr_log(TR_INFO, context->eager->options.task->name, "%s", tr_status_message(reason));
  tr_count(&context->eager->expiries, 1);
  tr_eager_context_close(context, reason);
}

// The timer holds no reference: the context's end stops it. Closing may take long, which a timer must not.
static void check_age(tr_timer_t *timer) {
  tr_eager_context_t *context = TR_CONTAINER_OF(timer, tr_eager_context_t, timer);
  tr_device_t *device = context->eager->options.device;
  int64_t idle_time = tr_now() - atomic_load_explicit(&context->last_use_time, memory_order_relaxed);
  if (tr_cancel_has_fired(&context->closing)) return;
  if (idle_time < context->lifetime) {
    tr_timer_start(device->env->timers, timer, tr_deadline_after(context->lifetime - idle_time, 1), check_age);
  } else if (tr_try_retain(&context->object)) {
    context->expiry.run = expire;
    tr_streams_submit(device->env->blocking_streams, &context->expiry);
  }
}

static tr_status_t set_up(tr_eager_context_t *context, const Tensorflow__Eager__CreateContextRequest *request) {
  context->entry.hash = request->context_id;
  context->view_id = request->context_view_id;
  context->is_async = request->async;
  if (request->keep_alive_secs <= 0 || __builtin_mul_overflow(request->keep_alive_secs, TR_SECOND, &context->lifetime))
    context->lifetime = TR_NEVER;
  context->last_use_time = tr_now();
  viewing_t job = {.context = context,
                   .server = request->server_def,
                   .devices = request->cluster_device_attributes,
                   .device_count = request->n_cluster_device_attributes};
  tr_status_t status = make_view(&job);
  context->view = job.view;
  if (context->sessions.size) context->resources = tr_resources_retain(job.view->session->resources);
  TR_TRY(status);
  return tr_handles_create(context->resources, &context->handles);
}

static tr_status_t admit_locked(const tr_eager_t *eager, uint64_t id) {
  if (eager->is_stopping) return tr_error(TR_UNAVAILABLE, "%s is stopping", eager->options.task->name);
  if (find_locked(eager, id)) return tr_error(TR_ABORTED, "eager context %" PRIu64 " is being made twice at once", id);
  if ((int64_t)eager->contexts.count < eager->limits.max_sessions) return TR_OK;
  return tr_error(TR_RESOURCE_EXHAUSTED, "%s has %zu eager contexts open, which is its limit (--max-sessions)",
                  eager->options.task->name, eager->contexts.count);
}

// A client makes a context again, under its old id, for a task that it takes to have restarted.
static tr_status_t make_way(tr_eager_t *eager, const Tensorflow__Eager__CreateContextRequest *request) {
  if (request->clear_existing_contexts)
    tr_eager_contexts_close_all(eager, tr_error(TR_ABORTED, "a new client has cleared the eager contexts"));
  TR_AUTO_EAGER_CONTEXT *former = NULL;
  tr_status_free(tr_eager_context_find(eager, request->context_id, &former));
  if (!former) return TR_OK;
  uint64_t view_id = tr_eager_context_view_id(former);
  TR_REQUIRE(request->context_view_id >= view_id,
             "eager context %" PRIu64 " exists already, with the later view %" PRIu64, request->context_id, view_id);
  tr_eager_context_close(former, tr_error(TR_ABORTED, "the eager context has been made again"));
  return TR_OK;
}

tr_status_t tr_eager_context_create(tr_eager_t *eager, const Tensorflow__Eager__CreateContextRequest *request,
                                    tr_eager_context_t **out_context) {
  static const tr_class_t type = {"eager context", destroy};
  TR_TRY(make_way(eager, request));
  tr_eager_context_t *context = *out_context = TR_NEW(tr_eager_context_t);
  if (!context) return tr_out_of_memory();
  tr_object_init(&context->object, &type);
  context->eager = eager;
  tr_list_init(&context->line.batches);
  tr_list_init(&context->routines_by_use);
  tr_lock(&eager->mutex);
  eager->live_count++;
  tr_unlock(&eager->mutex);
  tr_status_t status = set_up(context, request);
  tr_lock(&eager->mutex);
  if (!status) status = admit_locked(eager, request->context_id);
  if (!status) {
    tr_retain(&context->object);
    tr_table_insert(&eager->contexts, &context->entry, request->context_id);
  }
  tr_unlock(&eager->mutex);
  if (status) {
    tr_eager_context_close(context, tr_status_clone(status));
  } else if (context->lifetime != TR_NEVER) {
    tr_timer_start(eager->options.device->env->timers, &context->timer, tr_deadline_after(context->lifetime, 1),
                   check_age);
  }
  return status;
}

static tr_status_t check_next_view(uint64_t present, uint64_t given) {
  TR_REQUIRE(given == present + 1, "the eager context has view %" PRIu64 ", so it cannot go on to view %" PRIu64,
             present, given);
  return TR_OK;
}

static tr_status_t make_next_view(viewing_t *job) {
  const tr_task_t *own = tr_worker_session_task(job->former->session);
  const Tensorflow__ServerDef *server = job->server;
  TR_REQUIRE(!server || (strcmp(server->job_name, own->job) == 0 && server->task_index == own->index),
             "an update cannot give %s another name", own->name);
  return make_view(job);
}

tr_status_t tr_eager_context_update(tr_eager_context_t *context,
                                    const Tensorflow__Eager__UpdateContextRequest *request) {
  TR_TRY(check_next_view(tr_eager_context_view_id(context), request->context_view_id));
  tr_view_t *former = tr_eager_context_view(context);
  viewing_t job = {.context = context,
                   .former = former,
                   .server = request->server_def,
                   .devices = request->cluster_device_attributes,
                   .device_count = request->n_cluster_device_attributes};
  tr_status_t status = job.device_count ? make_next_view(&job) : TR_OK;
  tr_lock(&context->mutex);
  if (!status) status = check_next_view(context->view_id, request->context_view_id);
  if (!status) context->view_id++;
  tr_view_t *dropped = job.view;
  if (!status && job.view) {
    dropped = context->view;
    context->view = job.view;
  }
  tr_unlock(&context->mutex);
  if (!status && job.view) tr_routines_drop_outdated(context);
  tr_release((tr_object_t *)dropped);
  tr_release(&former->object);
  return status;
}

tr_status_t tr_eager_context_find(tr_eager_t *eager, uint64_t id, tr_eager_context_t **out_context) {
  tr_lock(&eager->mutex);
  tr_eager_context_t *context = *out_context = (tr_eager_context_t *)tr_retain((tr_object_t *)find_locked(eager, id));
  tr_unlock(&eager->mutex);
  if (!context) {
    return tr_error(TR_ABORTED,
                    "%s has no eager context %" PRIu64 ": it was closed or has expired, or the task has restarted",
                    eager->options.task->name, id);
  }
  atomic_store_explicit(&context->last_use_time, tr_now(), memory_order_relaxed);
  return TR_OK;
}
