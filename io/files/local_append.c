// Appends bytes to local files.
#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "io/files/local.h"

enum { MAX_PENDING = 256 << 10 };

enum { MIN_EARLY_SIZE = 1 << 20 };

tr_status_t tr_file_append(const tr_files_t *files, tr_file_t *file, tr_str_t bytes) {
  for (size_t done = 0; done < bytes.size;) {
    TR_TRY(tr_files_check_cancel(files));
    ssize_t count =
        write(file->descriptor, bytes.data + done, TR_MIN(bytes.size - done, (size_t)TR_MAX_LOCAL_TRANSFER));
    if (count < 0 && errno != EINTR) return tr_system_error(errno, "cannot write '%s'", file->path);
    if (count > 0) done += (size_t)count;
    // Starts the disk early, which shortens the wait for a later sync. Errors show there.
    if (count >= MIN_EARLY_SIZE) sync_file_range(file->descriptor, 0, 0, SYNC_FILE_RANGE_WRITE);
  }
  return TR_OK;
}

tr_status_t tr_file_append_record(tr_file_t *file, tr_str_t record) {
  off_t size = lseek(file->descriptor, 0, SEEK_END);
  tr_status_t status = tr_file_append(&(tr_files_t){0}, file, record);
  if (status && ftruncate(file->descriptor, size)) return tr_status_annotate(status, "a record is left cut short");
  return status;
}

static tr_status_t write_bytes(const tr_files_t *files, tr_temp_file_t *temp, tr_str_t bytes) {
  tr_file_t named = {.path = temp->path.text, .descriptor = temp->file.descriptor};  // Errors name the real path.
  return tr_file_append(files, &named, bytes);
}

static tr_status_t write_pending(const tr_files_t *files, tr_temp_file_t *temp) {
  TR_TRY(tr_buf_status(&temp->pending));
  TR_TRY(write_bytes(files, temp, tr_buf_str(&temp->pending)));
  temp->pending.size = 0;
  return TR_OK;
}

tr_status_t tr_local_append_to_temp(const tr_files_t *files, tr_temp_file_t *temp, tr_str_t bytes) {
  if (temp->pending.size + bytes.size > MAX_PENDING) TR_TRY(write_pending(files, temp));
  if (bytes.size > MAX_PENDING) return write_bytes(files, temp, bytes);
  tr_buf_append(&temp->pending, bytes.data, bytes.size);
  return TR_OK;
}

tr_status_t tr_local_finish_temp(const tr_files_t *files, tr_temp_file_t *temp) {
  TR_TRY(write_pending(files, temp));
  if (fdatasync(temp->file.descriptor)) return tr_system_error(errno, "cannot write '%s'", temp->path.text);
  return tr_files_check_cancel(files);
}
