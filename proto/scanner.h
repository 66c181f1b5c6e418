// A tokenizer for the words, strings and symbols of protobuf's text format. Python's literals consist of the same
// tokens. Every function that reads first skips white space and `#` comments.
#pragma once

#include "base/buf.h"

typedef struct {
  tr_str_t text;
  size_t position;
  size_t token_start;  // The position of the token that was last looked at. Errors refer to that token.
} tr_scanner_t;

enum { TR_SCAN_END = -1 };

// Returns a scanner that borrows `text`. A byte-order mark at the start is skipped.
tr_scanner_t tr_scanner(tr_str_t text);

// Returns the next byte without consuming it, or TR_SCAN_END.
int tr_scan_peek(tr_scanner_t *scanner);

// Consumes `symbol` if it comes next, and returns whether it did.
bool tr_scan_accept(tr_scanner_t *scanner, char symbol);

// Consumes `symbol`, and fails if something else comes next.
tr_status_t tr_scan_expect(tr_scanner_t *scanner, char symbol);

// Reads a name, or a number without its sign. The result is empty if something else comes next.
tr_str_t tr_scan_word(tr_scanner_t *scanner);

static inline bool tr_scan_is_at_string(tr_scanner_t *scanner) {
  int next = tr_scan_peek(scanner);
  return next == '"' || next == '\'';
}

// Reads one quoted string, or several adjacent ones, and resolves the escapes. The result replaces the contents of
// `out_bytes`.
tr_status_t tr_scan_string(tr_scanner_t *scanner, tr_buf_t *out_bytes);

// Reads a decimal, octal or hexadecimal integer from `min` to `max`, and gives it in two's complement.
tr_status_t tr_scan_integer(tr_scanner_t *scanner, int64_t min, uint64_t max, uint64_t *out_bits);

// Reads a decimal number, which may end in `f`, or one of inf, infinity and nan in upper or lower case. The locale has
// no effect.
tr_status_t tr_scan_real(tr_scanner_t *scanner, double *out_value);

tr_status_t tr_scan_bool(tr_scanner_t *scanner, bool *out_value);

// Returns a failure that says "expected <what>, not <the token that was last looked at>".
TR_FAILS tr_status_t tr_scan_expected(const tr_scanner_t *scanner, const char *what);

// Consumes `status`, and starts its message with the line and column of the token that was last looked at.
tr_status_t tr_scanner_locate(const tr_scanner_t *scanner, tr_status_t status);

// Appends a code point as UTF-8. Returns false if it is a surrogate or is out of range.
bool tr_append_code_point(tr_buf_t *bytes, uint32_t code_point);
