// Shows how far a run of steps has come: as a bar on a terminal, and elsewhere as a line every few seconds.
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#include "base/buf.h"

typedef struct {
  FILE *stream;
  int columns;  // 0 unless the stream is a terminal.
  int64_t total;
  int64_t start_time;
  int64_t next_time;
  bool is_shown;
} tr_progress_t;

// Times are monotonic.
tr_progress_t tr_progress_start(FILE *stream, int64_t total, int64_t now);

// Whether it is time to show again. The last step is shown if any other was; off a terminal, short runs show nothing.
bool tr_progress_is_due(const tr_progress_t *progress, int64_t done, int64_t now);

// `note` ends the line.
void tr_progress_show(tr_progress_t *progress, int64_t done, int64_t now, const char *note);

// The same for steps that others have timed.
void tr_progress_show_at_rate(tr_progress_t *progress, int64_t done, double per_second, int64_t now, const char *note);

// Adds a reported scalar to a note.
void tr_progress_add_report(tr_buf_t *note, const char *name, double value);

// Leaves the cursor at the start of a line.
void tr_progress_finish(tr_progress_t *progress);
