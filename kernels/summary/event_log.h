// The event files of one summary writer. Thread-safe.
//
// A local file gets each event at once. An object cannot be appended to, so it is written again as a whole, soon after
// an event. That would take quadratic time, so once an object has grown large, later events go to a new one.
#pragma once

#include "device/device.h"
#include "io/files/files.h"

typedef struct tr_event_log tr_event_log_t;

typedef struct {
  tr_device_t *device;
  const char *device_name;  // For the log.
  tr_str_t folder;
  tr_str_t suffix;       // Of the files' names.
  tr_str_t first_event;  // Starts each file.
  int64_t max_delay;     // How long an event may wait to be sent to a store.
} tr_event_log_options_t;

// Creates the first file. Close `*out_log` whatever the result.
tr_status_t tr_event_log_open(const tr_files_t *files, const tr_event_log_options_t *options, tr_event_log_t **out_log);

tr_status_t tr_event_log_append(const tr_files_t *files, tr_event_log_t *log, tr_str_t event);

// Waits until the files have all events so far.
tr_status_t tr_event_log_flush(const tr_files_t *files, tr_event_log_t *log);

// Does not wait. Events that are left are sent in the background.
void tr_event_log_close(tr_event_log_t *log);
