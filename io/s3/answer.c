#include "io/s3/answer.h"

#include <ctype.h>
#include <locale.h>
#include <stdlib.h>
#include <time.h>

// These errors may pass, although they come with a code below 500.
static bool is_transient(const char *name) {
  static const char *const names[] = {"RequestTimeout",       "ConditionalRequestConflict", "OperationAborted",
                                      "IncompleteBody",       "XAmzContentSHA256Mismatch",  "Throttling",
                                      "IDPCommunicationError"};
  for (size_t i = 0; i < TR_COUNT_OF(names); i++) {
    if (strcmp(name, names[i]) == 0) return true;
  }
  return false;
}

static tr_code_t code_of(int http_code, const char *name) {
  if (is_transient(name)) return TR_UNAVAILABLE;
  if (strcmp(name, "ExpiredToken") == 0) return TR_UNAUTHENTICATED;
  if (strcmp(name, "PreconditionFailed") == 0) return TR_ABORTED;
  if (strcmp(name, "AccessDenied") == 0) return TR_PERMISSION_DENIED;
  switch (http_code) {
    case 401: return TR_UNAUTHENTICATED;
    case 403: return TR_PERMISSION_DENIED;
    case 404: return TR_NOT_FOUND;
    case 412: return TR_ABORTED;
    case 200:
    case 408:
    case 429: return TR_UNAVAILABLE;
    case 501: return TR_UNIMPLEMENTED;
    case 507: return TR_RESOURCE_EXHAUSTED;
    default: return http_code >= 500 ? TR_UNAVAILABLE : TR_FAILED_PRECONDITION;
  }
}

static const char *safe_to_show(const char *text, const char *const *secrets) {
  for (; *secrets; secrets++) {
    if (**secrets && strstr(text, *secrets)) return "";
  }
  for (const char *next = text; *next; next++) {
    if ((unsigned char)*next < ' ') return "";
  }
  return text;
}

tr_status_t tr_s3_check_answer(const tr_http_response_t *response, const char *root_name, const char *const *secrets,
                               tr_arena_t *arena, const tr_xml_t **out_root) {
  *out_root = NULL;
  bool claims_success = response->code / 100 == 2;
  if (claims_success && !root_name) return TR_OK;
  tr_status_t status = tr_xml_parse(tr_buf_str(&response->body), arena, out_root);
  if (claims_success && (status || strcmp((*out_root)->name, root_name) == 0)) return status;
  tr_status_free(status);
  if (tr_xml_child(*out_root, "Error")) *out_root = tr_xml_child(*out_root, "Error");  // STS wraps it.
  const char *name = safe_to_show(tr_xml_text(*out_root, "Code"), secrets);
  const char *message = safe_to_show(tr_xml_text(*out_root, "Message"), secrets);
  return tr_error(code_of(response->code, name), "the server answered %d%s%.60s%s%.400s%s", response->code,
                  *name ? " " : "", name, *message ? " (" : "", message, *message ? ")" : "");
}

tr_status_t tr_s3_listed_key(const char *text, bool is_encoded, tr_arena_t *arena, tr_str_t *out_key) {
  *out_key = tr_str(text);
  if (!is_encoded) return TR_OK;
  char *key = tr_arena_strdup(arena, *out_key);
  if (!key) return tr_out_of_memory();
  char *end = key;
  for (; *text; text++) {
    bool is_escape = *text == '%' && isxdigit((unsigned char)text[1]) && isxdigit((unsigned char)text[2]);
    *end++ = (char)(is_escape ? strtol((char[]){text[1], text[2], 0}, NULL, 16) : *text == '+' ? ' ' : *text);
    if (is_escape) text += 2;
  }
  *end = '\0';
  *out_key = (tr_str_t){key, (size_t)(end - key)};
  return TR_OK;
}

int64_t tr_s3_parse_time(const char *text) {
  locale_t english = newlocale(LC_ALL_MASK, "C", NULL);
  struct tm parts = {0};
  bool is_time = strptime_l(text, "%Y-%m-%dT%H:%M:%S", &parts, english) ||
                 strptime_l(text, "%a, %d %b %Y %H:%M:%S GMT", &parts, english);
  freelocale(english);
  return is_time ? timegm(&parts) : 0;
}
