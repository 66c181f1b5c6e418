#include "master/request_ids.h"

#include <inttypes.h>

#include "base/alloc.h"
#include "base/recent.h"
#include "base/sync.h"

enum { REMEMBERED_REQUESTS = 10000 };

struct tr_request_ids {
  tr_mutex_t mutex;  // Guards `recent`.
  tr_recent_t recent;
};

tr_status_t tr_request_ids_create(tr_request_ids_t **out_ids) {
  tr_request_ids_t *ids = *out_ids = TR_NEW(tr_request_ids_t);
  if (!ids) return tr_out_of_memory();
  ids->recent.capacity = REMEMBERED_REQUESTS;
  return TR_OK;
}

void tr_request_ids_destroy(tr_request_ids_t *ids) {
  if (ids) tr_recent_deinit(&ids->recent);
  tr_free(ids);
}

tr_status_t tr_request_ids_add(tr_request_ids_t *ids, int64_t id) {
  if (!id) return TR_OK;
  tr_lock(&ids->mutex);
  bool is_new = tr_recent_add(&ids->recent, (uint64_t)id);
  tr_unlock(&ids->mutex);
  return is_new ? TR_OK : tr_error(TR_ABORTED, "request %" PRId64 " was received twice", id);
}
