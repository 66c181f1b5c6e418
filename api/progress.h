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

// `total` is the number of steps, or TR_ALL_STEPS. Here and in the other functions, `now` is a monotonic time.
tr_progress_t tr_progress_start(FILE *stream, int64_t total, int64_t now);

// Whether it is time to show the progress again. The last step is shown if any earlier one was. If the stream is not a
// terminal, a short run shows nothing.
bool tr_progress_is_due(const tr_progress_t *progress, int64_t done, int64_t now);

// Shows that `done` steps are finished, with their rate since the start. `note` ends the line.
void tr_progress_show(tr_progress_t *progress, int64_t done, int64_t now, const char *note);

// Like tr_progress_show, but with a rate that was measured elsewhere, such as by a job's master.
void tr_progress_show_at_rate(tr_progress_t *progress, int64_t done, double per_second, int64_t now, const char *note);

// Adds a reported scalar to a note.
void tr_progress_add_report(tr_buf_t *note, const char *name, double value);

// Leaves the cursor at the start of a line.
void tr_progress_finish(tr_progress_t *progress);
