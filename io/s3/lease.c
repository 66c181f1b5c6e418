// A held lease consists of three lines: the owner, a random id of the holder, and a random id of the write, which makes
// each ETag new. A free lease is empty or missing.
#include "io/s3/lease.h"

#include <inttypes.h>

#include "base/alloc.h"
#include "base/random.h"

enum { MAX_LEASE_SIZE = 1024, MAX_OWNER_SIZE = 512, RENEWALS_PER_TERM = 6, MAX_ROUNDS = 8 };

struct tr_s3_lease {
  char *path;
  int seconds;
  tr_buf_t holder;  // The first two lines.
  size_t owner_size;
  pthread_t renewer;
  tr_cancel_t stop;
  tr_mutex_t mutex;  // Guards `version`, and is for waiting on `stopped`.
  tr_condition_t stopped;
  tr_s3_object_t version;
};

typedef struct {
  tr_s3_object_t version;
  char text[MAX_LEASE_SIZE];  // Zeros follow the text.
} record_t;

static tr_status_t read_record(tr_wait_limit_t limit, const tr_s3_lease_t *lease, record_t *out_record) {
  *out_record = (record_t){0};
  return tr_s3_read_start(limit, lease->path, out_record->text, sizeof out_record->text - 1, &out_record->version);
}

// Sets `*out_is_written` to false if `expected` is no longer there.
static tr_status_t write_over(tr_wait_limit_t limit, tr_s3_lease_t *lease, const tr_s3_object_t *expected, bool frees,
                              bool *out_is_written) {
  tr_s3_write_t write = {lease->path, tr_s3_new_stamp(tr_wall_time()), expected};
  TR_AUTO_BUF text = {0};
  if (!frees) tr_buf_printf(&text, "%s%016" PRIx64 "\n", lease->holder.data, write.stamp.id);
  *out_is_written = false;
  TR_TRY(tr_buf_status(&text));
  tr_s3_object_t version;
  tr_status_t status = tr_s3_put(limit, &write, tr_buf_str(&text), &version);
  if (status && tr_status_code(status) != TR_ABORTED) return status;
  *out_is_written = !status;
  tr_status_free(status);
  tr_lock(&lease->mutex);
  if (*out_is_written) lease->version = version;
  tr_unlock(&lease->mutex);
  return TR_OK;
}

// The version may be another write of this same holder: one from another thread, or one whose answer never came.
static tr_status_t rewrite(tr_wait_limit_t limit, tr_s3_lease_t *lease, bool frees) {
  tr_lock(&lease->mutex);
  record_t record = {.version = lease->version};
  tr_unlock(&lease->mutex);
  for (int round = 0; round < MAX_ROUNDS; round++) {
    bool is_written;
    TR_TRY(write_over(limit, lease, &record.version, frees, &is_written));
    if (is_written) return TR_OK;
    TR_TRY(read_record(limit, lease, &record));
    if (strncmp(record.text, lease->holder.data, lease->holder.size) != 0) break;
  }
  return tr_error(TR_ABORTED, "the lease '%s' has been lost", lease->path);
}

tr_status_t tr_s3_lease_renew(tr_wait_limit_t limit, tr_s3_lease_t *lease) { return rewrite(limit, lease, false); }

// Returns false if the lease is being released.
static bool wait_to_renew(tr_s3_lease_t *lease, int64_t time) {
  tr_lock(&lease->mutex);
  while (!tr_cancel_has_fired(&lease->stop) && tr_now() < time) tr_wait_until(&lease->stopped, &lease->mutex, time);
  tr_unlock(&lease->mutex);
  return !tr_cancel_has_fired(&lease->stop);
}

// A renewal that hangs is given up in time for the next one.
static void *keep_renewing(void *context) {
  tr_s3_lease_t *lease = context;
  pthread_setname_np(pthread_self(), "s3-lease");
  int64_t interval = lease->seconds * TR_SECOND / RENEWALS_PER_TERM;
  tr_code_t code = TR_CODE_OK;
  for (int64_t next = tr_now() + interval; code != TR_ABORTED && wait_to_renew(lease, next);) {
    next = tr_now() + interval;
    tr_status_t status = rewrite((tr_wait_limit_t){&lease->stop, next + interval}, lease, false);
    code = tr_status_code(status);
    tr_status_free(status);
  }
  return NULL;
}

static tr_status_t take(tr_wait_limit_t limit, tr_s3_lease_t *lease) {
  bool is_written = false;
  for (int round = 0; round < MAX_ROUNDS && !is_written; round++) {
    record_t record;
    TR_TRY(read_record(limit, lease, &record));
    bool is_own = strncmp(record.text, lease->holder.data, lease->owner_size + 1) == 0;
    if (*record.text && !is_own && record.version.age_seconds <= lease->seconds) {
      return tr_error(TR_ABORTED, "the lease '%s' runs out in %" PRId64 " s unless it is renewed", lease->path,
                      lease->seconds + 1 - record.version.age_seconds);
    }
    TR_TRY(write_over(limit, lease, &record.version, false, &is_written));
  }
  return is_written ? TR_OK : tr_error(TR_ABORTED, "the lease '%s' keeps changing hands", lease->path);
}

// Some stores accept the headers of a condition and ignore them. Two holders would then never notice each other.
static tr_status_t probe_conditions(tr_wait_limit_t limit, tr_s3_lease_t *lease) {
  const tr_s3_object_t wrong[] = {{.exists = false}, {.exists = true, .etag = "\"00000000000000000000000000000000\""}};
  for (size_t i = 0; i < TR_COUNT_OF(wrong); i++) {
    bool is_written;
    TR_TRY(write_over(limit, lease, &wrong[i], false, &is_written));
    if (is_written)
      return tr_error(TR_FAILED_PRECONDITION, "cannot lease '%s': the store ignores conditional writes", lease->path);
  }
  return TR_OK;
}

static void destroy(tr_s3_lease_t *lease) {
  if (lease->version.exists) tr_status_free(rewrite(tr_s3_clean_up_limit(), lease, true));
  tr_cancel_deinit(&lease->stop);
  tr_buf_deinit(&lease->holder);
  tr_free(lease->path);
  tr_free(lease);
}

static tr_status_t start(tr_wait_limit_t limit, tr_s3_lease_t *lease, const char *path, const char *owner) {
  lease->owner_size = strlen(owner);
  TR_REQUIRE(lease->owner_size <= MAX_OWNER_SIZE && !strchr(owner, '\n'), "a lease's owner must be one short line");
  tr_buf_printf(&lease->holder, "%s\n%016" PRIx64 "\n", owner, tr_random_id());
  if (lease->holder.failed || !(lease->path = tr_strdup(path))) return tr_out_of_memory();
  TR_TRY(take(limit, lease));
  TR_TRY(probe_conditions(limit, lease));
  int error = pthread_create(&lease->renewer, NULL, keep_renewing, lease);
  return error ? tr_system_error(error, "cannot start a thread") : TR_OK;
}

tr_status_t tr_s3_lease_acquire(tr_wait_limit_t limit, const char *path, const char *owner, int seconds,
                                tr_s3_lease_t **out_lease) {
  *out_lease = NULL;
  tr_s3_lease_t *lease = TR_NEW(tr_s3_lease_t);
  if (!lease) return tr_out_of_memory();
  lease->seconds = seconds;
  tr_status_t status = start(limit, lease, path, owner);
  if (status) {
    destroy(lease);
    return status;
  }
  *out_lease = lease;
  return TR_OK;
}

void tr_s3_lease_release(tr_s3_lease_t *lease) {
  if (!lease) return;
  tr_cancel_fire(&lease->stop, tr_error(TR_CANCELLED, "the lease is being released"));
  tr_lock(&lease->mutex);
  tr_signal(&lease->stopped);
  tr_unlock(&lease->mutex);
  pthread_join(lease->renewer, NULL);
  destroy(lease);
}
