#include "master/task_link.h"

#include "worker/packets.h"

tr_status_t tr_task_link_send(const tr_master_options_t *options, tr_peer_t *link, uint64_t id,
                              const Tryst__V1__TaskRequest *request) {
  tr_packet_t packet = {.kind = TR_PACKET_REQUEST, .id = id};
  TR_TRY(tr_packet_set_message(&packet, options->memory, request));
  return link->send(link, &packet);
}

void tr_task_link_notify(const tr_master_options_t *options, const char *address,
                         const Tryst__V1__TaskRequest *request) {
  tr_peer_t *link;
  tr_status_t status = tr_links_find(options->links, address, false, &link);
  if (!status) status = tr_task_link_send(options, link, 0, request);
  tr_status_free(status);
  tr_peer_release(link);
}

tr_status_t tr_task_link_blame(const tr_task_t *task, const tr_peer_t *link, tr_status_t status) {
  if (!status) return TR_OK;
  if (tr_status_code(status) == TR_UNAVAILABLE && link && link->is_stock) {
    tr_status_free(status);
    status = tr_error(TR_ABORTED, "%s at %s has restarted as a stock server, and has lost this session", task->name,
                      task->address);
  } else if (tr_status_code(status) == TR_UNAVAILABLE) {
    status = tr_status_annotate(status, "cannot reach %s at %s", task->name, task->address);
  }
  return tr_status_blame(status, (tr_origin_t){.task = task->name});
}
