#include "monitor/log.h"

#include <inttypes.h>
#include <limits.h>
#include <poll.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

#include "base/sync.h"
#include "monitor/text.h"

enum { MAX_MESSAGE_SIZE = 2048, MAX_NAME_SIZE = 200 };

static struct {
  _Atomic tr_log_level_t least_level;  // The atomic fields are relaxed, because they order nothing.
  atomic_bool is_json;
  atomic_uint dropped_count;
  tr_mutex_t mutex;  // Keeps another thread from filling the pipe between the check for room and the write.
} settings = {.least_level = TR_SILENT};

const char *tr_log_level_name(tr_log_level_t level) {
  static const char *const names[] = {"debug", "info", "warning", "error", "off"};
  return names[level];
}

void tr_log_configure(tr_log_level_t least_level, bool is_json) {
  atomic_store_explicit(&settings.least_level, least_level, memory_order_relaxed);
  atomic_store_explicit(&settings.is_json, is_json, memory_order_relaxed);
}

typedef struct {
  char time[48];
  const char *level;
  const char *task;
  char step[24];  // `step` and `session` may be empty.
  char session[MAX_NAME_SIZE];
  char message[MAX_MESSAGE_SIZE];
} fields_t;

static void fill_in(tr_log_event_t event, fields_t *fields) {
  int64_t now = tr_wall_time();
  struct tm parts;
  size_t size = strftime(fields->time, sizeof fields->time, "%FT%T", gmtime_r(&(time_t){now / TR_SECOND}, &parts));
  snprintf(fields->time + size, sizeof fields->time - size, ".%03dZ", (int)(now % TR_SECOND / TR_MILLISECOND));
  fields->level = tr_log_level_name(event.level);
  fields->task = event.task;
  if (event.step) snprintf(fields->step, sizeof fields->step, "%" PRIu64, event.step);
  if (event.session) snprintf(fields->session, sizeof fields->session, "%s", event.session);
}

static void format_json(const fields_t *fields, tr_buf_t *line) {
  tr_buf_append_json(line, json_pack("{ss ss so ss* so* so}", "time", fields->time, "level", fields->level, "task",
                                     tr_json_string(fields->task), "step", *fields->step ? fields->step : NULL,
                                     "session", *fields->session ? tr_json_string(fields->session) : NULL, "message",
                                     tr_json_string(fields->message)));
}

static void format_text(const fields_t *fields, tr_buf_t *line) {
  tr_buf_printf(line, "%s %s ", fields->time, fields->level);
  tr_buf_append_escaped(line, tr_str(fields->task));
  if (*fields->step) tr_buf_printf(line, " step=%s", fields->step);
  if (*fields->session) {
    tr_buf_printf(line, " session=\"");
    for (tr_str_t rest = tr_str(fields->session); rest.size;) {
      tr_str_t plain = {rest.data, strcspn(rest.data, "\"\\")};
      tr_buf_append_escaped(line, plain);
      if (plain.size == rest.size) break;
      tr_buf_printf(line, "\\%c", rest.data[plain.size]);
      rest = tr_str(rest.data + plain.size + 1);
    }
    tr_buf_printf(line, "\"");
  }
  tr_buf_printf(line, " ");
  tr_buf_append_escaped(line, tr_str(fields->message));
}

// A pipe that has any room takes PIPE_BUF bytes without blocking, so the message is cut until the line fits.
static void format_line(fields_t *fields, tr_buf_t *line) {
  do {
    line->size = 0;
    (atomic_load_explicit(&settings.is_json, memory_order_relaxed) ? format_json : format_text)(fields, line);
    tr_buf_append(line, "\n", 1);
    fields->message[strlen(fields->message) / 2] = '\0';
  } while (line->size > PIPE_BUF && *fields->message);
}

static bool has_room(int milliseconds) {
  return poll(&(struct pollfd){STDERR_FILENO, POLLOUT, 0}, 1, milliseconds) > 0;
}

static bool write_line(tr_log_event_t event, fields_t *fields) {
  enum { MAX_WAIT_MILLISECONDS = 1000 };
  TR_AUTO_BUF line = {0};
  fill_in(event, fields);
  format_line(fields, &line);
  if (event.is_asked_for && !atomic_load_explicit(&settings.dropped_count, memory_order_relaxed))
    has_room(MAX_WAIT_MILLISECONDS);
  tr_lock(&settings.mutex);
  bool is_written = !line.failed && has_room(0) && write(STDERR_FILENO, line.data, line.size) > 0;
  tr_unlock(&settings.mutex);
  return is_written;
}

static void report_dropped_lines(const char *task) {
  unsigned count = atomic_exchange_explicit(&settings.dropped_count, 0, memory_order_relaxed);
  if (!count) return;
  fields_t fields = {0};
  snprintf(fields.message, sizeof fields.message, "%u lines were dropped, since the log was not read in time", count);
  if (!write_line((tr_log_event_t){.level = TR_WARNING, .task = task}, &fields))
    atomic_fetch_add_explicit(&settings.dropped_count, count, memory_order_relaxed);
}

void tr_log_event(tr_log_event_t event, const char *format, ...) {
  if (!event.is_asked_for && event.level < atomic_load_explicit(&settings.least_level, memory_order_relaxed)) return;
  report_dropped_lines(event.task);
  fields_t fields = {0};
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(fields.message, sizeof fields.message, format, arguments);
  va_end(arguments);
  if (!write_line(event, &fields)) atomic_fetch_add_explicit(&settings.dropped_count, 1, memory_order_relaxed);
}
