#include "kernels/summary/event_log.h"

#include <inttypes.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/random.h"
#include "io/files/records.h"
#include "monitor/log.h"

enum { FULL_OBJECT_SIZE = 1 << 20 };

#define MAX_DELAY (5 * TR_SECOND)
#define POLL_TIME (10 * TR_MILLISECOND)

struct tr_event_log {
  tr_object_t object;
  tr_mutex_t mutex;  // Keeps records whole, and guards the fields from `records` on.
  tr_file_t file;    // Open only if the files are local. The other fields are for a store.

  tr_device_t *device;
  char *device_name;
  tr_files_t files;  // For the background.
  char *folder;
  char *suffix;
  size_t first_record_size;
  int64_t delay;
  tr_timer_t timer;
  tr_watch_t device_stopping;
  tr_work_t work;
  tr_path_t path;  // Belongs to the thread that is sending.

  tr_buf_t records;  // All that the present object should hold.
  size_t sent_size;
  bool is_sending;
  tr_condition_t sent;
  bool is_scheduled;  // A flush in the background is due. It holds a reference, and keeps the device from draining.
};

static void destroy_log(tr_object_t *object) {
  tr_event_log_t *log = (tr_event_log_t *)object;
  tr_file_close(&log->file);
  tr_memory_release(log->files.memory);
  tr_buf_deinit(&log->records);
  tr_free(log->device_name);
  tr_free(log->folder);
  tr_free(log->suffix);
  tr_free(log);
}

// TensorBoard reads the files of a folder in the order of their names.
static tr_status_t name_file(tr_str_t folder, tr_str_t suffix, tr_path_t *out_path) {
  char host[HOST_NAME_MAX + 1] = "";
  gethostname(host, HOST_NAME_MAX);
  int64_t now = tr_wall_time();
  TR_AUTO_BUF path = {0};
  tr_buf_append(&path, folder.data, folder.size);
  tr_buf_printf(&path, "%sevents.out.tfevents.%010" PRId64 ".%s.%09" PRId64 ".%08x%.*s", folder.size ? "/" : "",
                now / TR_SECOND, host, now % TR_SECOND, (uint32_t)tr_random_id(), TR_STR_ARGS(suffix));
  TR_TRY(tr_buf_status(&path));
  return tr_path_make(tr_buf_str(&path), "", out_path);
}

static tr_status_t start_next_object_locked(tr_event_log_t *log) {
  TR_TRY(name_file(tr_str(log->folder), tr_str(log->suffix), &log->path));
  size_t unsent_size = log->records.size - log->sent_size;
  memmove(log->records.data + log->first_record_size, log->records.data + log->sent_size, unsent_size);
  log->sent_size = log->first_record_size;
  log->records.size = log->first_record_size + unsent_size;
  return TR_OK;
}

// The mutex is released while the store is being waited for.
static tr_status_t flush_locked(const tr_files_t *files, tr_event_log_t *log) {
  while (log->is_sending) {
    TR_TRY(tr_files_check_cancel(files));
    tr_wait_until(&log->sent, &log->mutex, tr_now() + POLL_TIME);
  }
  if (log->sent_size == log->records.size) return TR_OK;
  TR_AUTO_BUF copy = {0};
  tr_buf_append(&copy, log->records.data, log->records.size);
  TR_TRY(tr_buf_status(&copy));
  log->is_sending = true;
  tr_unlock(&log->mutex);
  tr_status_t status = tr_file_write_all(files, &log->path, tr_buf_str(&copy));
  tr_lock(&log->mutex);
  log->is_sending = false;
  tr_broadcast(&log->sent);
  TR_TRY(status);
  log->sent_size = copy.size;
  return log->sent_size < FULL_OBJECT_SIZE ? TR_OK : start_next_object_locked(log);
}

tr_status_t tr_event_log_flush(const tr_files_t *files, tr_event_log_t *log) {
  tr_lock(&log->mutex);
  tr_status_t status = flush_locked(files, log);
  tr_unlock(&log->mutex);
  return status;
}

// After a failure the events stay, and go with the next ones.
static void flush_in_background(tr_work_t *work) {
  tr_event_log_t *log = TR_CONTAINER_OF(work, tr_event_log_t, work);
  tr_lock(&log->mutex);
  tr_cancel_unwatch(&log->device->stopping, &log->device_stopping);
  log->is_scheduled = false;
  tr_status_t status = flush_locked(&log->files, log);
  tr_unlock(&log->mutex);
  if (status) tr_log(TR_WARNING, log->device_name, "summaries have not been stored: %s", tr_status_message(status));
  tr_status_free(status);
  tr_device_t *device = log->device;
  tr_release(&log->object);
  tr_device_end_background(device);
}

static void queue_flush(tr_timer_t *timer) {
  tr_event_log_t *log = TR_CONTAINER_OF(timer, tr_event_log_t, timer);
  tr_streams_submit(log->device->env->blocking_streams, &log->work);
}

static void flush_early(tr_watch_t *watch) {
  tr_event_log_t *log = TR_CONTAINER_OF(watch, tr_event_log_t, device_stopping);
  if (tr_timer_stop(log->device->env->timers, &log->timer)) queue_flush(&log->timer);
}

static void schedule_flush_locked(tr_event_log_t *log) {
  log->is_scheduled = true;
  tr_retain(&log->object);
  tr_device_begin_background(log->device);
  tr_timer_start(log->device->env->timers, &log->timer, tr_now() + log->delay, queue_flush);
  if (!tr_cancel_watch(&log->device->stopping, &log->device_stopping, flush_early)) flush_early(&log->device_stopping);
}

static tr_status_t append_locked(const tr_files_t *files, tr_event_log_t *log, tr_str_t record) {
  if (log->file.path) return tr_file_append_record(&log->file, record);
  if (log->records.size >= FULL_OBJECT_SIZE) TR_TRY(flush_locked(files, log));
  tr_buf_append(&log->records, record.data, record.size);
  if (!log->is_scheduled) schedule_flush_locked(log);
  return tr_buf_status(&log->records);
}

tr_status_t tr_event_log_append(const tr_files_t *files, tr_event_log_t *log, tr_str_t event) {
  TR_AUTO_BUF record = {0};
  tr_tfrecord_append(&record, event);
  TR_TRY(tr_buf_status(&record));
  tr_lock(&log->mutex);
  tr_status_t status = append_locked(files, log, tr_buf_str(&record));
  tr_unlock(&log->mutex);
  return status;
}

tr_status_t tr_event_log_open(const tr_files_t *files, const tr_event_log_options_t *options,
                              tr_event_log_t **out_log) {
  static const tr_class_t type = {"event log", destroy_log};
  tr_event_log_t *log = *out_log = TR_NEW(tr_event_log_t);
  if (!log) return tr_out_of_memory();
  tr_object_init(&log->object, &type);
  TR_TRY(name_file(options->folder, options->suffix, &log->path));
  if (!tr_path_is_in_store(log->path.text)) {
    TR_TRY(tr_file_open_to_append(files, &log->path, &log->file));
    return tr_event_log_append(files, log, options->first_event);
  }
  // The first file is admitted below, and the later ones differ from it only in their digits.
  log->files.memory = tr_memory_retain(files->memory);
  log->device = options->device;
  log->device_name = tr_strdup(options->device_name);
  log->work.run = flush_in_background;
  log->delay = TR_MAX(0, TR_MIN(options->max_delay, MAX_DELAY));
  log->folder = tr_strndup(options->folder.data, options->folder.size);
  log->suffix = tr_strndup(options->suffix.data, options->suffix.size);
  tr_tfrecord_append(&log->records, options->first_event);
  if (!log->device_name || !log->folder || !log->suffix || log->records.failed) return tr_out_of_memory();
  log->first_record_size = log->records.size;
  return tr_event_log_flush(files, log);
}

void tr_event_log_close(tr_event_log_t *log) { tr_release((tr_object_t *)log); }
