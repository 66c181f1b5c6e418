#include "services/eager/errors.h"

#include "graph/cluster_def.h"
#include "rpc/grpc/async_client.h"

// Returns the position in the view of the task that caused the failure, or -1.
static int32_t find_origin(const tr_context_view_t *view, tr_status_t status) {
  const char *name = tr_status_origin(status).task;
  return name ? tr_cluster_find_name(view->cluster, tr_str(name)) : -1;
}

tr_status_t tr_eager_name_failed_task(const tr_context_view_t *view, tr_status_t status) {
  tr_code_t code = tr_status_code(status);
  if (code != TR_UNAVAILABLE && code != TR_ABORTED && code != TR_INVALID_ARGUMENT) return status;
  int32_t origin = find_origin(view, status);
  if (origin < 0 || origin == view->own_task) return status;
  const tr_task_t *task = tr_context_view_task(view, origin);
  return tr_unary_blame_once(
      &(tr_unary_t){.address = task->address, .task = task->name, .method = "/tryst.v1.Link/Connect"}, status);
}

// A stock task names the failed node only in its message. So any failure that it reports may be a node's.
static bool is_from_component(const tr_eager_function_t *function, tr_status_t status) {
  if (!function || tr_status_code(status) == TR_UNAVAILABLE) return false;
  int32_t origin = find_origin(function->view, status);
  for (int32_t i = 0; i < function->components.count; i++) {
    if (function->components.items[i].task == origin) return true;
  }
  return false;
}

tr_status_t tr_eager_name_failed_function(const char *name, const tr_eager_function_t *function, tr_status_t status) {
  if (!status || !(tr_status_origin(status).node || is_from_component(function, status))) return status;
  tr_status_t named = tr_error(tr_status_code(status), "{{function_node %s}} %s", name, tr_status_message(status));
  named = tr_status_blame(named, tr_status_origin(status));
  tr_status_free(status);
  return named;
}
