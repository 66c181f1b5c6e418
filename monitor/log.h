// One line of standard error for each event. Like standard error itself, the settings belong to the process.
// Thread-safe.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/macros.h"

typedef enum { TR_DEBUG, TR_INFO, TR_WARNING, TR_ERROR, TR_SILENT } tr_log_level_t;

// "debug", "info", "warning", "error" or "off".
const char *tr_log_level_name(tr_log_level_t level);

// Until this is called the level is TR_SILENT, as suits a library.
void tr_log_configure(tr_log_level_t least_level, bool is_json);

typedef struct {
  tr_log_level_t level;
  const char *task;
  uint64_t step;        // These two are optional.
  const char *session;  // The name in its metadata.
  bool is_asked_for;    // By a client, as placements are. It is written at any level, and waits for a slow reader.
} tr_log_event_t;

// Does not wait for a reader that has fallen behind: the line is dropped, and a later one says so.
TR_PRINTF(2, 3) void tr_log_event(tr_log_event_t event, const char *format, ...);

#define tr_log(level_, task_, ...) tr_log_event((tr_log_event_t){.level = (level_), .task = (task_)}, __VA_ARGS__)
