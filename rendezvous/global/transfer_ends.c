#include "rendezvous/global/transfer_ends.h"

#include "base/alloc.h"

tr_status_t tr_transfer_ends_init(tr_transfer_ends_t *ends, const tr_node_t *node) {
  static const char *const attr_names[TR_TRANSFER_END_COUNT] = {"send_device", "recv_device"};
  for (int i = 0; i < TR_TRANSFER_END_COUNT; i++) {
    const tr_attr_t *attr = tr_node_optional_attr(node, attr_names[i], TR_ATTR_KIND(S));
    tr_str_t device = attr ? tr_str_of_bytes(attr->s) : tr_str("");
    if (!(ends->devices[i] = tr_strndup(device.data, device.size))) return tr_out_of_memory();
    tr_status_t not_a_device = tr_device_spec_parse(ends->devices[i], &ends->specs[i]);
    if (not_a_device) ends->specs[i] = TR_ANY_DEVICE;  // The attr may name a client, in any form.
    tr_status_free(not_a_device);
  }
  return TR_OK;
}

void tr_transfer_ends_deinit(tr_transfer_ends_t *ends) {
  for (int i = 0; i < TR_TRANSFER_END_COUNT; i++) tr_free(ends->devices[i]);
}

int32_t tr_transfer_find_home(const tr_transfer_ends_t *ends, const tr_cluster_t *cluster, int32_t own_task) {
  for (const tr_device_spec_t *spec = ends->specs; spec < ends->specs + TR_TRANSFER_END_COUNT; spec++) {
    for (int32_t task = 0; spec->job.size && task < cluster->tasks.count; task++) {
      if (tr_device_spec_matches_task(spec, &cluster->tasks.items[task])) return task;
    }
  }
  return own_task;
}
