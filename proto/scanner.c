#include "proto/scanner.h"

#include <locale.h>
#include <stdlib.h>
#include <utf8proc.h>

#include "base/alloc.h"

enum { MAX_QUOTED_SIZE = 40 };

static bool is_one_of(int byte, const char *set) { return byte > 0 && strchr(set, byte); }
static bool is_digit(int byte) { return byte >= '0' && byte <= '9'; }
static bool is_letter(int byte) { return (byte | 0x20) >= 'a' && (byte | 0x20) <= 'z'; }
static bool ends_line(int byte) { return byte == '\n' || byte == '\r' || byte == TR_SCAN_END; }

// More than any base's digits if `byte` is none.
static unsigned digit_value(int byte) {
  if (is_digit(byte)) return (unsigned)(byte - '0');
  return is_letter(byte) ? (unsigned)((byte | 0x20) - 'a' + 10) : 36;
}

static int byte_at(const tr_scanner_t *scanner, size_t position) {
  return position < scanner->text.size ? (unsigned char)scanner->text.data[position] : TR_SCAN_END;
}

static int next_byte(const tr_scanner_t *scanner) { return byte_at(scanner, scanner->position); }

tr_scanner_t tr_scanner(tr_str_t text) {
  tr_str_consume(&text, "\xef\xbb\xbf");
  return (tr_scanner_t){.text = text};
}

int tr_scan_peek(tr_scanner_t *scanner) {
  for (bool in_comment = false;; scanner->position++) {
    int byte = next_byte(scanner);
    in_comment = byte == '#' || (in_comment && !ends_line(byte));
    if (in_comment || byte == ' ' || (byte >= '\t' && byte <= '\r')) continue;
    scanner->token_start = scanner->position;
    return byte;
  }
}

bool tr_scan_accept(tr_scanner_t *scanner, char symbol) {
  bool is_there = tr_scan_peek(scanner) == symbol;
  scanner->position += is_there;
  return is_there;
}

tr_status_t tr_scan_expect(tr_scanner_t *scanner, char symbol) {
  return tr_scan_accept(scanner, symbol) ? TR_OK : tr_scan_expected(scanner, (char[]){'\'', symbol, '\'', 0});
}

static tr_str_t word_at(const tr_scanner_t *scanner, size_t start) {
  bool is_number = is_digit(byte_at(scanner, start)) || byte_at(scanner, start) == '.';
  for (size_t end = start;; end++) {
    int byte = byte_at(scanner, end);
    if (is_letter(byte) || is_digit(byte) || byte == '_' || byte == '.') continue;
    if (is_number && is_one_of(byte, "+-") && is_one_of(byte_at(scanner, end - 1), "eE")) continue;
    return (tr_str_t){scanner->text.data + start, end - start};
  }
}

tr_str_t tr_scan_word(tr_scanner_t *scanner) {
  tr_scan_peek(scanner);
  tr_str_t word = word_at(scanner, scanner->position);
  scanner->position += word.size;
  return word;
}

tr_status_t tr_scan_expected(const tr_scanner_t *scanner, const char *what) {
  tr_str_t word = word_at(scanner, scanner->token_start);
  int byte = byte_at(scanner, scanner->token_start);
  if (word.size) return tr_invalid("expected %s, not '%.*s'", what, (int)TR_MIN(word.size, MAX_QUOTED_SIZE), word.data);
  if (byte == TR_SCAN_END) return tr_invalid("expected %s, not the end", what);
  if (is_one_of(byte, "\"'")) return tr_invalid("expected %s, not a string", what);
  if (byte > ' ' && byte <= '~') return tr_invalid("expected %s, not '%c'", what, byte);
  return tr_invalid("expected %s, not the byte 0x%02x", what, byte);
}

tr_status_t tr_scanner_locate(const tr_scanner_t *scanner, tr_status_t status) {
  if (!status) return TR_OK;
  size_t line = 1;
  size_t column = 1;
  for (size_t i = 0; i < scanner->token_start; i++) {
    int byte = byte_at(scanner, i);
    if (byte == '\n' || (byte == '\r' && byte_at(scanner, i + 1) != '\n')) {
      line++;
      column = 1;
    } else {
      column += (byte & 0xc0) != 0x80;  // Continuation bytes of UTF-8 take no column.
    }
  }
  return tr_status_annotate(status, "line %zu, column %zu", line, column);
}

bool tr_append_code_point(tr_buf_t *bytes, uint32_t code_point) {
  if (code_point > INT32_MAX || !utf8proc_codepoint_valid((int32_t)code_point)) return false;
  uint8_t encoded[4];
  tr_buf_append(bytes, encoded, (size_t)utf8proc_encode_char((int32_t)code_point, encoded));
  return true;
}

// Reads as many digits as there are, up to `max_count`, and returns their number.
static int read_digits(tr_scanner_t *scanner, unsigned base, int max_count, uint32_t *out_value) {
  int count = 0;
  for (*out_value = 0; count < max_count && digit_value(next_byte(scanner)) < base; count++, scanner->position++) {
    *out_value = *out_value * base + digit_value(next_byte(scanner));
  }
  return count;
}

static bool read_unicode_escape(tr_scanner_t *scanner, int digit_count, tr_buf_t *bytes) {
  uint32_t code_point;
  if (read_digits(scanner, 16, digit_count, &code_point) < digit_count) return false;
  if (code_point >> 10 == 0xd800 >> 10 && next_byte(scanner) == '\\' &&
      byte_at(scanner, scanner->position + 1) == 'u') {
    uint32_t trail;
    scanner->position += 2;
    if (read_digits(scanner, 16, 4, &trail) < 4 || trail >> 10 != 0xdc00 >> 10) return false;
    code_point = 0x10000 + ((code_point & 0x3ff) << 10 | (trail & 0x3ff));
  }
  return tr_append_code_point(bytes, code_point);
}

// Starts after the backslash.
static bool read_escape(tr_scanner_t *scanner, tr_buf_t *bytes) {
  static const char letters[] = "abfnrtv?\\'\"";
  static const char meanings[] = "\a\b\f\n\r\t\v?\\'\"";
  uint32_t value;
  if (!read_digits(scanner, 8, 3, &value)) {
    int letter = next_byte(scanner);
    scanner->position++;
    if (is_one_of(letter, "uU")) return read_unicode_escape(scanner, letter == 'u' ? 4 : 8, bytes);
    if (is_one_of(letter, letters)) {
      value = (uint32_t)meanings[strchr(letters, letter) - letters];
    } else if (!is_one_of(letter, "xX") || !read_digits(scanner, 16, 2, &value)) {
      return false;
    }
  }
  tr_buf_append(bytes, &(uint8_t){(uint8_t)value}, 1);
  return value <= UINT8_MAX;
}

static tr_status_t read_quoted(tr_scanner_t *scanner, tr_buf_t *bytes) {
  int quote = byte_at(scanner, scanner->position++);
  for (;;) {
    size_t start = scanner->position;
    int byte;
    while ((byte = next_byte(scanner)) != quote && byte != '\\' && !ends_line(byte)) scanner->position++;
    TR_REQUIRE(!ends_line(byte), "this string is not closed on its line");
    tr_buf_append(bytes, scanner->text.data + start, scanner->position - start);
    size_t escape_start = scanner->position++;
    if (byte == quote) return TR_OK;
    if (!read_escape(scanner, bytes)) {
      scanner->token_start = escape_start;
      return tr_invalid("invalid escape in a string");
    }
  }
}

tr_status_t tr_scan_string(tr_scanner_t *scanner, tr_buf_t *out_bytes) {
  if (!tr_scan_is_at_string(scanner)) return tr_scan_expected(scanner, "a quoted string");
  size_t start = scanner->position;
  out_bytes->size = 0;
  while (tr_scan_is_at_string(scanner)) TR_TRY(read_quoted(scanner, out_bytes));
  scanner->token_start = start;
  return tr_buf_status(out_bytes);
}

tr_status_t tr_scan_integer(tr_scanner_t *scanner, int64_t min, uint64_t max, uint64_t *out_bits) {
  bool is_negative = tr_scan_accept(scanner, '-');
  tr_str_t word = tr_scan_word(scanner);
  tr_str_t digits = word;
  unsigned base = word.size && word.data[0] == '0' ? 8 : 10;
  if (tr_str_consume(&digits, "0x") || tr_str_consume(&digits, "0X")) base = 16;
  if (!digits.size) return tr_scan_expected(scanner, "an integer");
  uint64_t magnitude = 0;
  bool overflows = false;
  for (size_t i = 0; i < digits.size; i++) {
    unsigned digit = digit_value(digits.data[i]);
    if (digit >= base) return tr_scan_expected(scanner, "an integer");
    overflows |= __builtin_mul_overflow(magnitude, base, &magnitude);
    overflows |= __builtin_add_overflow(magnitude, digit, &magnitude);
  }
  TR_REQUIRE(!overflows && magnitude <= (is_negative ? -(uint64_t)min : max), "%s%.*s is out of range",
             is_negative ? "-" : "", TR_STR_ARGS(word));
  *out_bits = is_negative ? -magnitude : magnitude;
  return TR_OK;
}

tr_status_t tr_scan_real(tr_scanner_t *scanner, double *out_value) {
  bool is_negative = tr_scan_accept(scanner, '-');
  tr_str_t word = tr_scan_word(scanner);
  TR_AUTO_FREE char *text = tr_strndup(word.data, word.size);
  locale_t plain = text ? newlocale(LC_ALL_MASK, "C", NULL) : NULL;
  if (!plain) return tr_out_of_memory();
  char *end;
  double value = strtod_l(text, &end, plain);
  freelocale(plain);
  bool has_suffix = !is_letter(text[0]) && is_one_of(*end, "fF");
  if (end == text || end[has_suffix] || strpbrk(text, "xX")) return tr_scan_expected(scanner, "a number");
  *out_value = is_negative ? -value : value;
  return TR_OK;
}

tr_status_t tr_scan_bool(tr_scanner_t *scanner, bool *out_value) {
  static const char *const spellings[] = {"false", "true", "False", "True", "f", "t", "0", "1"};
  tr_str_t word = tr_scan_word(scanner);
  for (size_t i = 0; i < TR_COUNT_OF(spellings); i++) {
    *out_value = i % 2;
    if (tr_str_is(word, spellings[i])) return TR_OK;
  }
  return tr_scan_expected(scanner, "true or false");
}
