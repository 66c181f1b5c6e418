// Ops that know characters. ICU has the tables, and its numbers for scripts are the ones that TensorFlow gives.
#include <unicode/ucasemap.h>
#include <unicode/uchar.h>
#include <unicode/ucnv.h>
#include <unicode/uscript.h>
#include <unicode/utf16.h>
#include <unicode/utf8.h>

#include "kernels/strings/each.h"
#include "kernels/strings/family.h"

static tr_status_t icu_failure(UErrorCode error) {
  return error == U_MEMORY_ALLOCATION_ERROR ? tr_out_of_memory() : tr_invalid("ICU failed: %s", u_errorName(error));
}

typedef struct {
  bool is_upper;
  UCaseMap *map;  // NULL to change only ASCII letters.
} casing_t;

static tr_status_t create_casing(const tr_setup_t *setup, void *state) {
  casing_t *casing = state;
  casing->is_upper = tr_node_is(setup->node, "StringUpper");
  tr_str_t encoding = tr_attr_string(setup->node, "encoding");
  if (encoding.size == 0) return TR_OK;
  TR_REQUIRE(tr_str_is(encoding, "utf-8"), "the encoding must be '' or 'utf-8', not '%.*s'", TR_STR_ARGS(encoding));
  UErrorCode error = U_ZERO_ERROR;
  casing->map = ucasemap_open("", 0, &error);
  return U_FAILURE(error) ? icu_failure(error) : TR_OK;
}

static void destroy_casing(void *state) { ucasemap_close(((casing_t *)state)->map); }

// TensorFlow reads the text only up to its first zero, and takes each invalid sequence for U+FFFD.
static tr_status_t change_utf8_case(const casing_t *casing, tr_str_t text, tr_buf_t *out) {
  enum { MAX_GROWTH = 3 };
  size_t size = strnlen(text.data, text.size);
  TR_REQUIRE(size <= INT32_MAX / MAX_GROWTH, "a string of %zu bytes is too long to change its case", size);
  char *space = tr_buf_extend(out, size * MAX_GROWTH);
  if (!space) return tr_out_of_memory();
  int32_t written = 0;
  for (int32_t begin = 0, next = 0; begin < (int32_t)size; begin = next) {
    int32_t end = next;
    for (UChar32 character = 0; character >= 0 && (end = next) < (int32_t)size;)
      U8_NEXT(text.data, next, (int32_t)size, character);
    UErrorCode error = U_ZERO_ERROR;
    written += (casing->is_upper ? ucasemap_utf8ToUpper : ucasemap_utf8ToLower)(
        casing->map, space + written, (int32_t)out->size - written, text.data + begin, end - begin, &error);
    if (U_FAILURE(error)) return icu_failure(error);
    if (end < next) U8_APPEND_UNSAFE(space, written, 0xfffd);
  }
  out->size = (size_t)written;
  return TR_OK;
}

static tr_status_t change_case(const void *context, tr_str_t text, tr_buf_t *out) {
  const casing_t *casing = context;
  if (casing->map) return change_utf8_case(casing, text, out);
  char *space = tr_buf_extend(out, text.size);
  if (!space) return tr_out_of_memory();
  char first = casing->is_upper ? 'a' : 'A';
  for (size_t i = 0; i < text.size; i++) space[i] = text.data[i] ^ ((uint8_t)(text.data[i] - first) < 26 ? 0x20 : 0);
  return TR_OK;
}

static tr_status_t script(tr_call_t *call) {
  TR_TRY(tr_call_output_like(call, 0, 0));
  const int32_t *characters = tr_tensor_data(&call->inputs[0]);
  int32_t *scripts = tr_tensor_data(&call->outputs[0]);
  for (int64_t i = 0; i < call->inputs[0].count; i++) scripts[i] = uscript_getScript(characters[i], &(UErrorCode){0});
  return TR_OK;
}

typedef enum { STRICT, REPLACE, IGNORE } on_error_t;
typedef enum { UTF8, UTF16, UTF32 } encoding_t;

typedef struct {
  tr_str_t input_encoding;
  encoding_t output_encoding;
  on_error_t on_error;
  UChar32 replacement;
  bool rejects_controls;
  bool controls_are_errors;  // Else even a strict op replaces them.
  tr_dtype_t splits_dtype;
} coding_t;

static tr_status_t create_coding(const tr_setup_t *setup, void *state) {
  coding_t *coding = state;
  const tr_node_t *node = setup->node;
  coding->on_error = tr_attr_choice(node, "errors");
  int64_t replacement = tr_attr_int(node, "replacement_char");
  TR_REQUIRE(replacement >= 0 && replacement <= UCHAR_MAX_VALUE, "replacement_char is no Unicode code point");
  coding->replacement = (UChar32)replacement;
  if (tr_op_find_attr(node->op, "output_encoding")) coding->output_encoding = tr_attr_choice(node, "output_encoding");
  if (tr_op_find_attr(node->op, "Tsplits")) coding->splits_dtype = tr_attr_dtype(node, "Tsplits");
  if (!tr_op_find_attr(node->op, "input_encoding")) return TR_OK;
  coding->rejects_controls = tr_attr_bool(node, "replace_control_characters");
  coding->controls_are_errors = tr_node_is(node, "UnicodeTranscode");
  return tr_attr_keep_string(node, "input_encoding", &coding->input_encoding);
}

static void destroy_coding(void *state) { tr_kept_string_free(((coding_t *)state)->input_encoding); }

typedef struct {
  const coding_t *coding;
  UConverter *converter;
} decoder_t;

static void deinit_decoder(decoder_t *decoder) { ucnv_close(decoder->converter); }

static tr_status_t init_decoder(const coding_t *coding, decoder_t *decoder) {
  const char *name = coding->input_encoding.data;
  UErrorCode error = U_ZERO_ERROR;
  // ICU would take a name with a slash for the path of a table.
  *decoder = (decoder_t){coding, strchr(name, '/') ? NULL : ucnv_open(name, &error)};
  TR_REQUIRE(decoder->converter, "there is no input_encoding '%s'", name);
  ucnv_setToUCallBack(decoder->converter, UCNV_TO_U_CALLBACK_STOP, NULL, NULL, NULL, &error);
  return TR_OK;
}

// Takes the next character that is not ignored off the front of `rest`, or gives U_SENTINEL.
static tr_status_t decode_next(const decoder_t *decoder, tr_str_t *rest, UChar32 *out_character,
                               const char **out_start) {
  const coding_t *coding = decoder->coding;
  for (*out_character = U_SENTINEL; *out_character == U_SENTINEL;) {
    const char *next = *out_start = rest->data;
    UErrorCode error = U_ZERO_ERROR;
    UChar32 character = ucnv_getNextUChar(decoder->converter, &next, next + TR_MIN(rest->size, INT32_MAX), &error);
    *rest = tr_str_from(*rest, (size_t)(next - rest->data));
    if (error == U_INDEX_OUTOFBOUNDS_ERROR) break;
    bool is_bad = U_FAILURE(error) || (coding->rejects_controls && character < ' ');
    bool is_fatal = U_FAILURE(error) || (is_bad && coding->controls_are_errors);
    TR_REQUIRE(!is_fatal || coding->on_error != STRICT, "a string is not valid %s", coding->input_encoding.data);
    if (!is_bad || coding->on_error != IGNORE) *out_character = is_bad ? coding->replacement : character;
  }
  return TR_OK;
}

static void encode(encoding_t encoding, UChar32 character, tr_buf_t *out) {
  if (U_IS_SURROGATE(character)) character = 0xfffd;
  size_t count = 0;
  if (encoding == UTF8) {
    uint8_t bytes[U8_MAX_LENGTH];
    U8_APPEND_UNSAFE(bytes, count, character);
    tr_buf_append(out, bytes, count);
  } else if (encoding == UTF16) {
    uint16_t units[U16_MAX_LENGTH];
    U16_APPEND_UNSAFE(units, count, character);
    for (size_t i = 0; i < count; i++) tr_buf_append(out, &(uint16_t){__builtin_bswap16(units[i])}, 2);
  } else {
    tr_buf_append(out, &(uint32_t){__builtin_bswap32((uint32_t)character)}, 4);
  }
}

static tr_status_t transcode_one(const void *context, tr_str_t text, tr_buf_t *out) {
  const decoder_t *decoder = context;
  ucnv_resetToUnicode(decoder->converter);
  for (;;) {
    UChar32 character;
    const char *start;
    TR_TRY(decode_next(decoder, &text, &character, &start));
    if (character == U_SENTINEL) return TR_OK;
    encode(decoder->coding->output_encoding, character, out);
  }
}

static tr_status_t transcode(tr_call_t *call) {
  TR_CLEANUP(deinit_decoder) decoder_t decoder = {0};
  TR_TRY(init_decoder(call->state, &decoder));
  return tr_rewrite_each(call, transcode_one, &decoder);
}

// Fills in the row splits, and the other outputs if they exist by now.
static tr_status_t decode_rows(tr_call_t *call, const decoder_t *decoder, int64_t *out_count) {
  int32_t *characters = tr_tensor_is_set(&call->outputs[1]) ? tr_tensor_data(&call->outputs[1]) : NULL;
  int64_t *starts = characters && call->output_count > 2 ? tr_tensor_data(&call->outputs[2]) : NULL;
  int64_t count = 0;
  tr_tensor_set_index(&call->outputs[0], 0, 0);
  for (int64_t row = 0; row < call->inputs[0].count; row++) {
    tr_str_t text = tr_tensor_string(&call->inputs[0], row);
    ucnv_resetToUnicode(decoder->converter);
    for (tr_str_t rest = text;; count++) {
      UChar32 character;
      const char *start;
      TR_TRY(decode_next(decoder, &rest, &character, &start));
      if (character == U_SENTINEL) break;
      if (characters) characters[count] = character;
      if (starts) starts[count] = start - text.data;
    }
    tr_tensor_set_index(&call->outputs[0], row + 1, count);
  }
  *out_count = count;
  return TR_OK;
}

static tr_status_t unicode_decode(tr_call_t *call) {
  TR_CLEANUP(deinit_decoder) decoder_t decoder = {0};
  TR_TRY(init_decoder(call->state, &decoder));
  tr_dtype_t splits_dtype = decoder.coding->splits_dtype;
  TR_TRY(tr_call_output(call, 0, splits_dtype, TR_SHAPE(call->inputs[0].count + 1)));
  int64_t count;
  TR_TRY(decode_rows(call, &decoder, &count));
  TR_REQUIRE(splits_dtype == TR_INT64 || count <= INT32_MAX, "%" PRId64 " characters need int64 splits", count);
  TR_TRY(tr_call_output(call, 1, TR_INT32, TR_SHAPE(count)));
  if (call->output_count > 2) TR_TRY(tr_call_output(call, 2, TR_INT64, TR_SHAPE(count)));
  return decode_rows(call, &decoder, &count);
}

static tr_status_t unicode_encode(tr_call_t *call) {
  const coding_t *coding = call->state;
  const tr_tensor_t *splits = &call->inputs[1];
  TR_TRY(tr_check_rank(&call->inputs[0], "input_values", 1));
  TR_TRY(tr_check_row_splits(splits, call->inputs[0].count));
  TR_TRY(tr_call_output(call, 0, TR_STRING, TR_SHAPE(splits->count - 1)));
  const int32_t *characters = tr_tensor_data(&call->inputs[0]);
  TR_AUTO_BUF text = {0};
  for (int64_t row = 0, i = 0; row + 1 < splits->count; row++) {
    for (text.size = 0; i < tr_tensor_int(splits, row + 1); i++) {
      bool is_valid = U_IS_UNICODE_CHAR(characters[i]);
      TR_REQUIRE(is_valid || coding->on_error != STRICT, "%d is not a Unicode character", characters[i]);
      if (!is_valid && coding->on_error == IGNORE) continue;
      encode(coding->output_encoding, is_valid ? characters[i] : coding->replacement, &text);
    }
    TR_TRY(tr_string_store_buf(tr_call_memory(call), &call->outputs[0], row, &text));
  }
  return TR_OK;
}

#define CASING                                                                                    \
  &(const tr_rewriter_t){change_case}, .state_size = sizeof(casing_t), .create = create_casing,   \
                                       .destroy = destroy_casing, .compute = tr_rewriter_compute, \
                                       .work = tr_string_work
#define CODING \
  .state_size = sizeof(coding_t), .create = create_coding, .destroy = destroy_coding, .work = tr_string_work
#define ERRORS "; errors: {'strict', 'replace', 'ignore'} = 'replace'; replacement_char: int = 65533"
#define DECODES "; input_encoding: string; replace_control_characters: bool = false"
#define ENCODES "; output_encoding: {'UTF-8', 'UTF-16-BE', 'UTF-32-BE'}"
#define SPLITS "; Tsplits: {int32, int64} = int64"

const tr_kernel_def_t tr_unicode_kernels[] = {
    {"StringLower(input: string) -> (output: string); encoding: string = ''", CASING},
    {"StringUpper(input: string) -> (output: string); encoding: string = ''", CASING},
    {"UnicodeScript(input: int32) -> (output: int32)", .compute = script},
    {"UnicodeTranscode(input: string) -> (output: string)" DECODES ENCODES ERRORS, CODING, .compute = transcode},
    {"UnicodeDecode(input: string) -> (row_splits: Tsplits, char_values: int32)" DECODES ERRORS SPLITS, CODING,
     .compute = unicode_decode},
    {"UnicodeDecodeWithOffsets(input: string) -> (row_splits: Tsplits, char_values: int32, char_to_byte_starts: "
     "int64)" DECODES ERRORS SPLITS,
     CODING, .compute = unicode_decode},
    {"UnicodeEncode(input_values: int32, input_splits: Tsplits) -> (output: string)" ENCODES ERRORS SPLITS, CODING,
     .compute = unicode_encode},
    {0},
};
