#include "base/log.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/clock.h"

enum { MAX_MESSAGE_SIZE = 2048, ESCAPE_SIZE = 4 };

static void escape_controls(const char *text, char *out_text) {
  for (; *text; text++) {
    unsigned char c = (unsigned char)*text;
    out_text += snprintf(out_text, ESCAPE_SIZE + 1, c < ' ' || c == 0x7f ? "\\x%02x" : "%c", c);
  }
  *out_text = '\0';
}

void tr_log(tr_log_level_t level, const char *task, const char *format, ...) {
  static const char *const level_names[] = {"info", "warning", "error"};
  char message[MAX_MESSAGE_SIZE];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(message, sizeof message, format, arguments);
  va_end(arguments);
  char escaped[MAX_MESSAGE_SIZE * ESCAPE_SIZE];
  escape_controls(message, escaped);

  int64_t now = tr_wall_time();
  time_t seconds = now / TR_SECOND;
  struct tm fields;
  char date[32];
  strftime(date, sizeof date, "%FT%T", gmtime_r(&seconds, &fields));
  fprintf(stderr, "%s.%03dZ %s %s %s\n", date, (int)(now % TR_SECOND / TR_MILLISECOND), level_names[level], task,
          escaped);
}
