#include "master/cluster_view.h"

#include "graph/cluster_def.h"
#include "graph/passes/place.h"

static int32_t find_address(const tr_cluster_t *cluster, const char *address) {
  if (!address) return -1;
  tr_str_t wanted = tr_str(address);
  tr_str_consume(&wanted, "grpc://");
  int32_t position = cluster->tasks.count - 1;
  while (position >= 0 && !tr_str_is(wanted, cluster->tasks.items[position].address)) position--;
  return position;
}

tr_status_t tr_cluster_view_propagate(const Tensorflow__ClusterDef *def, const char *own_address, const char *target,
                                      tr_arena_t *arena, tr_cluster_t *storage, tr_cluster_view_t *out_view) {
  TR_AUTO_CLUSTER_WRITER writer = {0};
  tr_status_t status = tr_cluster_def_write(def, &writer);
  if (!status) status = tr_cluster_parse(writer.spec.data, storage);
  TR_TRY(tr_status_annotate(status, "cluster_def"));
  *out_view = (tr_cluster_view_t){tr_arena_strdup(arena, tr_str(writer.spec.data)), storage,
                                  find_address(storage, target), true};
  if (out_view->own_task < 0) out_view->own_task = find_address(storage, own_address);
  return out_view->spec ? TR_OK : tr_out_of_memory();
}

tr_status_t tr_cluster_view_filter(const tr_cluster_view_t *view, char *const *filters, size_t count,
                                   bool *out_is_visible) {
  for (int32_t task = 0; task < tr_cluster_view_count(view); task++)
    out_is_visible[task] = !count || task == view->own_task;
  for (size_t i = 0; i < count; i++) {
    tr_device_spec_t filter;
    TR_TRY(tr_status_annotate(tr_device_spec_parse(filters[i], &filter), "device filter"));
    for (int32_t task = 0; task < tr_cluster_view_count(view); task++)
      out_is_visible[task] |= tr_device_spec_matches_task(&filter, tr_cluster_view_task(view, task));
  }
  return TR_OK;
}

tr_status_t tr_cluster_view_choose_default(const tr_cluster_view_t *view, const bool *is_visible, int32_t *out_task) {
  *out_task = view->own_task;
  if (*out_task < 0) *out_task = tr_choose_default_task(view->cluster, is_visible);
  return *out_task < 0 ? tr_invalid("the device filters match no task") : TR_OK;
}
