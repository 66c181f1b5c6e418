#include "rpc/grpc/request_ids.h"

#include <inttypes.h>

enum { REMEMBERED_REQUESTS = 10000 };

void tr_request_ids_init(tr_request_ids_t *ids, const char *server_name) {
  *ids = (tr_request_ids_t){.server_name = server_name, .recent.capacity = REMEMBERED_REQUESTS};
}

void tr_request_ids_deinit(tr_request_ids_t *ids) { tr_recent_deinit(&ids->recent); }

tr_status_t tr_request_ids_claim(tr_request_ids_t *ids, int64_t id) {
  if (!id) return TR_OK;
  tr_lock(&ids->mutex);
  bool is_new = tr_recent_add(&ids->recent, (uint64_t)id);
  tr_unlock(&ids->mutex);
  return is_new ? TR_OK : tr_error(TR_ABORTED, "%s got request %" PRId64 " twice", ids->server_name, id);
}
