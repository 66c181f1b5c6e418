#pragma once

#include "base/macros.h"

typedef enum { TR_INFO, TR_WARNING, TR_ERROR } tr_log_level_t;

// Writes one line to standard error: time, level, task, message. Control characters are escaped.
TR_PRINTF(3, 4) void tr_log(tr_log_level_t level, const char *task, const char *format, ...);
