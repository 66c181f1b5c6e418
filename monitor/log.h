// The log, which is one line on standard error for each event. Like standard error itself, its settings belong to the
// whole process. Thread-safe.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/macros.h"

typedef enum { TR_DEBUG, TR_INFO, TR_WARNING, TR_ERROR, TR_SILENT } tr_log_level_t;

// Returns "debug", "info", "warning", "error" or "off".
const char *tr_log_level_name(tr_log_level_t level);

// Sets the lowest level that is written, and the format. Until this is called the level is TR_SILENT, so that the
// library writes nothing unasked.
void tr_log_configure(tr_log_level_t least_level, bool is_json);

typedef struct {
  tr_log_level_t level;
  const char *task;
  uint64_t step;        // The step's id, or zero.
  const char *session;  // The name in the session's metadata, or NULL.
  // Set if a client has asked for this line, as with log_device_placement. Such a line is written whatever the level,
  // and waits up to a second for a slow reader.
  bool is_asked_for;
} tr_log_event_t;

// Writes one line. If the reader of standard error has fallen behind, this drops the line instead of waiting, and a
// later line says how many were dropped.
TR_PRINTF(2, 3) void tr_log_event(tr_log_event_t event, const char *format, ...);

#define tr_log(level_, task_, ...) tr_log_event((tr_log_event_t){.level = (level_), .task = (task_)}, __VA_ARGS__)
