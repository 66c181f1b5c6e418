#include "base/status.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/alloc.h"

// Keeps a status within what gRPC's trailers can carry, whatever names a graph has.
enum { MAX_PART_SIZE = 2048 };

struct tr_failure {
  tr_code_t code;
  const char *message;
  tr_origin_t origin;
};

static struct tr_failure out_of_memory = {TR_RESOURCE_EXHAUSTED, "out of memory, or past --memory-limit", {0}};

tr_status_t tr_out_of_memory(void) { return &out_of_memory; }

static size_t size_of(const char *text) { return text ? strlen(text) + 1 : 0; }

static const char *copy_to(char **end, const char *text) {
  if (!text) return NULL;
  const char *copy = *end;
  *end = stpcpy(*end, text) + 1;
  return copy;
}

// A failure is one block, which holds its strings too. The message is `first`, `separator` and `second`.
static tr_status_t join(tr_code_t code, tr_origin_t origin, const char *first, const char *separator,
                        const char *second) {
  size_t message_size = strlen(first) + strlen(separator) + strlen(second) + 1;
  size_t origin_size = size_of(origin.task) + size_of(origin.node) + size_of(origin.method);
  struct tr_failure *failure = tr_alloc(sizeof *failure + message_size + origin_size);
  if (!failure) return &out_of_memory;
  char *message = (char *)(failure + 1);
  char *end = stpcpy(stpcpy(stpcpy(message, first), separator), second) + 1;
  origin.task = copy_to(&end, origin.task);
  origin.node = copy_to(&end, origin.node);
  origin.method = copy_to(&end, origin.method);
  *failure = (struct tr_failure){code > TR_CODE_OK && code <= TR_UNAUTHENTICATED ? code : TR_UNKNOWN, message, origin};
  return failure;
}

#define FORMAT_INTO(text, format)                   \
  char text[MAX_PART_SIZE];                         \
  va_list arguments;                                \
  va_start(arguments, format);                      \
  vsnprintf(text, sizeof(text), format, arguments); \
  va_end(arguments)

tr_status_t tr_error(tr_code_t code, const char *format, ...) {
  FORMAT_INTO(text, format);
  return join(code, (tr_origin_t){0}, text, "", "");
}

static tr_code_t code_of_errno(int error_number) {
  switch (error_number) {
    case ENOENT: return TR_NOT_FOUND;
    case EEXIST: return TR_ALREADY_EXISTS;
    case EACCES:
    case EPERM:
    case EROFS: return TR_PERMISSION_DENIED;
    case EAGAIN:
    case EDQUOT:
    case EFBIG:
    case EMFILE:
    case ENFILE:
    case ENOMEM:
    case ENOSPC: return TR_RESOURCE_EXHAUSTED;
    case EISDIR:
    case ENOTDIR:
    case ENOTEMPTY: return TR_FAILED_PRECONDITION;
    case EINVAL:
    case ENAMETOOLONG: return TR_INVALID_ARGUMENT;
    default: return TR_UNKNOWN;
  }
}

tr_status_t tr_system_error(int error_number, const char *format, ...) {
  FORMAT_INTO(text, format);
  char reason[128];
  return join(code_of_errno(error_number), (tr_origin_t){0}, text, ": ",
              strerror_r(error_number, reason, sizeof reason));
}

tr_status_t tr_status_annotate(tr_status_t status, const char *format, ...) {
  if (!status) return TR_OK;
  FORMAT_INTO(text, format);
  tr_status_t longer = join(status->code, status->origin, text, ": ", status->message);
  tr_status_free(status);
  return longer;
}

tr_status_t tr_status_append(tr_status_t status, const char *format, ...) {
  if (!status) return TR_OK;
  FORMAT_INTO(text, format);
  tr_status_t longer = join(status->code, status->origin, status->message, "", text);
  tr_status_free(status);
  return longer;
}

tr_status_t tr_status_blame(tr_status_t status, tr_origin_t origin) {
  if (!status) return TR_OK;
  if (status->origin.task) origin.task = status->origin.task;
  if (status->origin.node) origin.node = status->origin.node;
  if (status->origin.method) origin.method = status->origin.method;
  tr_status_t blamed = join(status->code, origin, status->message, "", "");
  tr_status_free(status);
  return blamed;
}

tr_origin_t tr_status_origin(tr_status_t status) { return status ? status->origin : (tr_origin_t){0}; }

tr_status_t tr_status_clone(tr_status_t status) {
  return status ? join(status->code, status->origin, status->message, "", "") : TR_OK;
}

void tr_status_free(tr_status_t status) {
  if (status != &out_of_memory) tr_free(status);
}

void tr_status_keep_first(tr_status_t *first, tr_status_t status) {
  if (*first) {
    tr_status_free(status);
  } else {
    *first = status;
  }
}

tr_code_t tr_status_code(tr_status_t status) { return status ? status->code : TR_CODE_OK; }

const char *tr_status_message(tr_status_t status) { return status ? status->message : ""; }

const char *tr_code_name(tr_code_t code) {
  static const char *const names[] = {
      "OK",        "CANCELLED",      "UNKNOWN",           "INVALID_ARGUMENT",   "DEADLINE_EXCEEDED",
      "NOT_FOUND", "ALREADY_EXISTS", "PERMISSION_DENIED", "RESOURCE_EXHAUSTED", "FAILED_PRECONDITION",
      "ABORTED",   "OUT_OF_RANGE",   "UNIMPLEMENTED",     "INTERNAL",           "UNAVAILABLE",
      "DATA_LOSS", "UNAUTHENTICATED"};
  return (size_t)code < TR_COUNT_OF(names) ? names[code] : "UNKNOWN";
}
