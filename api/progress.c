#include "api/progress.h"

#include <math.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/macros.h"
#include "monitor/text.h"
#include "services/jobs/job.h"

#define BAR_INTERVAL (100 * TR_MILLISECOND)
#define LINE_INTERVAL (2 * TR_SECOND)
enum { DEFAULT_COLUMNS = 80, BAR_WIDTH = 20, MAX_SECONDS = 1000 * 3600 };

tr_progress_t tr_progress_start(FILE *stream, int64_t total, int64_t now) {
  tr_progress_t progress = {.stream = stream, .total = total, .start_time = now, .next_time = now + LINE_INTERVAL};
  struct winsize size;
  if (ioctl(fileno(stream), TIOCGWINSZ, &size) == 0) {
    progress.columns = size.ws_col ? size.ws_col : DEFAULT_COLUMNS;
    progress.next_time = total > 1 || total == TR_ALL_STEPS ? now : TR_NEVER;
  }
  return progress;
}

bool tr_progress_is_due(const tr_progress_t *progress, int64_t done, int64_t now) {
  return now >= progress->next_time || (done == progress->total && progress->is_shown);
}

void tr_progress_show(tr_progress_t *progress, int64_t done, int64_t now, const char *note) {
  tr_progress_show_at_rate(progress, done, (double)done * TR_SECOND / (double)TR_MAX(now - progress->start_time, 1),
                           now, note);
}

void tr_progress_show_at_rate(tr_progress_t *progress, int64_t done, double per_second, int64_t now, const char *note) {
  int64_t elapsed = now - progress->start_time;
  bool is_last = done == progress->total;
  bool is_open = progress->total == TR_ALL_STEPS;
  double seconds = (double)(is_last || is_open ? done : progress->total - done) / per_second;
  int whole = (int)TR_MIN(seconds + 0.5, MAX_SECONDS);
  char clock[32];
  if (whole < 3600) snprintf(clock, sizeof clock, "%d:%02d", whole / 60, whole % 60);
  if (whole >= 3600) snprintf(clock, sizeof clock, "%d:%02d:%02d", whole / 3600, whole / 60 % 60, whole % 60);
  char line[256];
  const char *meaning = is_open ? "so far" : "left";
  snprintf(line, sizeof line, "step %s  %.*f/s  %s %s%s%s", tr_steps_text(done, progress->total).text,
           per_second < 10 ? 2 : 0, per_second, clock, is_last ? "in all" : meaning, note[0] ? "  " : "", note);
  if (progress->columns && is_open) {
    fprintf(progress->stream, "\r%.*s\033[K", progress->columns - 1, line);
  } else if (progress->columns) {
    char bar[BAR_WIDTH + 1] = {0};
    for (int i = 0; i < BAR_WIDTH; i++)
      bar[i] = (i + 1.0) / BAR_WIDTH <= (double)done / (double)progress->total ? '#' : '.';
    // A line that wraps could not be redrawn.
    fprintf(progress->stream, "\r[%s] %.*s\033[K", bar, TR_MAX(progress->columns - BAR_WIDTH - 4, 0), line);
  } else {
    fprintf(progress->stream, "%s\n", line);
  }
  fflush(progress->stream);
  progress->is_shown = true;
  // Lines thin out as a run goes on, so that a long one does not fill a log.
  progress->next_time =
      now + (progress->columns ? BAR_INTERVAL : TR_MIN(TR_MAX(LINE_INTERVAL, elapsed / 4), 60 * TR_SECOND));
}

void tr_progress_add_report(tr_buf_t *note, const char *name, double value) {
  bool is_count = fabs(value) < 1e15 && value == trunc(value);
  if (note->size) tr_buf_printf(note, "  ");
  tr_buf_append_escaped(note, tr_str(name));
  tr_buf_printf(note, " %.*g", is_count ? 15 : 4, value);
}

void tr_progress_finish(tr_progress_t *progress) {
  if (progress->columns && progress->is_shown) fputc('\n', progress->stream);
  if (progress->columns) progress->is_shown = false;
}
