#include "services/eager/context_view.h"

#include "base/alloc.h"
#include "graph/cluster_def.h"

static void destroy(tr_object_t *object) {
  tr_context_view_t *view = (tr_context_view_t *)object;
  tr_worker_session_release(&view->session);
  tr_arena_deinit(&view->arena);
  tr_free(view);
}

typedef struct {
  const tr_context_view_spec_t *spec;
  tr_context_view_t *view;
  tr_cluster_writer_t cluster;
  tr_worker_session_t *opened;  // The view's session, unless that is the former view's.
} builder_t;

// The first session owns the resources. It has the context's id, by which other tasks' partitions find them.
static tr_status_t open_session(builder_t *builder) {
  const tr_context_view_spec_t *spec = builder->spec;
  tr_context_view_t *view = builder->view;
  tr_worker_session_spec_t session_spec = {
      .id = spec->former ? 0 : spec->context_id,
      .cluster = view->cluster_spec,
      .task = tr_arena_printf(&view->arena, "%s:%d", spec->server->job_name, spec->server->task_index),
      .config = view->config,
      .resources = spec->resources,
      .is_isolated = !spec->former};
  TR_TRY(tr_worker_session_open(spec->worker, &session_spec, &view->session));
  builder->opened = view->session;
  return TR_OK;
}

// Placement is soft unless the client says otherwise, as it is in TensorFlow 2.
static tr_status_t copy_config(const Tensorflow__ServerDef *server, tr_context_view_t *view) {
  Tensorflow__ConfigProto config = TENSORFLOW__CONFIG_PROTO__INIT;
  config.allow_soft_placement = true;
  if (server->default_session_config) config = *server->default_session_config;
  config.cluster_def = server->cluster;
  return tr_message_copy(&config, &view->arena, &view->config);
}

static tr_status_t check_server(const tr_context_view_spec_t *spec) {
  const Tensorflow__ServerDef *server = spec->server;
  if (server && spec->former) {
    const tr_task_t *own = tr_context_view_own_task(spec->former);
    TR_REQUIRE(strcmp(server->job_name, own->job) == 0 && server->task_index == own->index,
               "an update cannot give %s another name", own->name);
  }
  TR_REQUIRE(server && server->cluster, "the request has no cluster");
  return TR_OK;
}

static tr_status_t build(void *closure) {
  builder_t *builder = closure;
  const tr_context_view_spec_t *spec = builder->spec;
  tr_context_view_t *view = builder->view;
  TR_TRY(tr_cluster_def_write(spec->server->cluster, &builder->cluster));
  view->cluster_spec = tr_arena_strdup(&view->arena, tr_str(builder->cluster.spec.data));
  TR_TRY(copy_config(spec->server, view));
  if (spec->former && strcmp(spec->former->cluster_spec, view->cluster_spec) == 0) {
    view->session = spec->former->session;
  } else {
    TR_TRY(open_session(builder));
  }
  tr_retain(&view->session->object);
  view->cluster = &view->session->cluster;
  view->own_task = view->session->task;
  view->incarnations = TR_ARENA_NEW(&view->arena, uint64_t, view->cluster->tasks.count);
  for (size_t i = 0; i < spec->device_count; i++) {
    int32_t task = tr_cluster_find_name(view->cluster, tr_str(spec->devices[i]->name));
    if (task >= 0) view->incarnations[task] = spec->devices[i]->incarnation;
  }
  view->incarnations[view->own_task] = tr_worker_incarnation(spec->worker);
  return TR_OK;
}

tr_status_t tr_context_view_create(const tr_context_view_spec_t *spec, tr_context_view_t **out_view) {
  static const tr_class_t type = {"context view", destroy};
  *out_view = NULL;
  TR_TRY(check_server(spec));
  builder_t builder = {.spec = spec, .view = TR_NEW(tr_context_view_t)};
  if (!builder.view) return tr_out_of_memory();
  tr_object_init(&builder.view->object, &type);
  tr_status_t status = tr_arena_guard(&builder.view->arena, build, &builder);
  tr_cluster_writer_deinit(&builder.cluster);
  if (!status) {
    *out_view = builder.view;
    return TR_OK;
  }
  if (builder.opened) tr_worker_session_close(builder.opened);
  tr_context_view_release(&builder.view);
  return status;
}
