// Reads the words, strings and symbols of protobuf's text format. Python's literals are made of the same ones.
// Each function first skips white space and `#` comments.
#pragma once

#include "base/buf.h"

typedef struct {
  tr_str_t text;
  size_t position;
  size_t token_start;  // Where the token that was last looked at starts.
} tr_scanner_t;

enum { TR_SCAN_END = -1 };

// Borrows `text`, and skips a byte-order mark.
tr_scanner_t tr_scanner(tr_str_t text);

// The next byte, which stays unread, or TR_SCAN_END.
int tr_scan_peek(tr_scanner_t *scanner);

bool tr_scan_accept(tr_scanner_t *scanner, char symbol);
tr_status_t tr_scan_expect(tr_scanner_t *scanner, char symbol);

// A name or a number without its sign. Empty if something else comes next.
tr_str_t tr_scan_word(tr_scanner_t *scanner);

static inline bool tr_scan_is_at_string(tr_scanner_t *scanner) {
  int next = tr_scan_peek(scanner);
  return next == '"' || next == '\'';
}

// Replaces the contents of `out_bytes` with one quoted string, or several adjacent ones, with escapes resolved.
tr_status_t tr_scan_string(tr_scanner_t *scanner, tr_buf_t *out_bytes);

// A decimal, octal or hexadecimal integer from `min` to `max`, in two's complement.
tr_status_t tr_scan_integer(tr_scanner_t *scanner, int64_t min, uint64_t max, uint64_t *out_bits);

// A decimal number, perhaps followed by `f`, or inf, infinity or nan in either case. The locale plays no part.
tr_status_t tr_scan_real(tr_scanner_t *scanner, double *out_value);

tr_status_t tr_scan_bool(tr_scanner_t *scanner, bool *out_value);

// "expected <what>, not <the token that was last looked at>".
TR_FAILS tr_status_t tr_scan_expected(const tr_scanner_t *scanner, const char *what);

// Consumes `status`, and puts the line and column of the token that was last looked at before it.
tr_status_t tr_scanner_locate(const tr_scanner_t *scanner, tr_status_t status);

// Appends the UTF-8 of a code point. False if that is a surrogate or out of range.
bool tr_append_code_point(tr_buf_t *bytes, uint32_t code_point);
