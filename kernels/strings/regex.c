// Regular expressions. They are RE2's, as in TensorFlow. Replacing is done here and not by RE2, so that it can be
// cancelled and stays within the memory limit.
#include "kernels/strings/each.h"
#include "kernels/strings/family.h"
#include "third_party/re2_shim.h"

static re2_span_t span_of(tr_str_t text) { return (re2_span_t){text.data, text.size}; }

// The caller frees the pattern even if this fails.
static tr_status_t compile(tr_str_t source, re2_pattern_t **out_pattern) {
  if (!(*out_pattern = re2_compile(span_of(source)))) return tr_out_of_memory();
  const char *error = re2_error(*out_pattern);
  TR_REQUIRE(!error, "Invalid pattern: %.*s, error: %.200s", (int)TR_MIN(source.size, 200), source.data, error);
  return TR_OK;
}

// Patterns that are attrs are compiled once.
typedef struct {
  re2_pattern_t *pattern;
  tr_str_t rewrite;
  bool replaces_all;
} regex_state_t;

static tr_status_t create_regex(const tr_setup_t *setup, void *state) {
  regex_state_t *regex = state;
  const tr_op_t *op = setup->node->op;
  bool replaces = tr_op_find_attr(op, "replace_global");
  regex->replaces_all = replaces && tr_attr_bool(setup->node, "replace_global");
  if (!tr_op_find_attr(op, "pattern")) return TR_OK;
  if (replaces) TR_TRY(tr_attr_keep_string(setup->node, "rewrite", &regex->rewrite));
  return compile(tr_attr_string(setup->node, "pattern"), &regex->pattern);
}

static void destroy_regex(void *state) {
  re2_free(((regex_state_t *)state)->pattern);
  tr_kept_string_free(((regex_state_t *)state)->rewrite);
}

// What one call needs to match.
typedef struct {
  const tr_call_t *call;
  re2_pattern_t *own_pattern;
  const re2_pattern_t *pattern;
  tr_str_t rewrite;
  int span_count;  // How many spans the rewrite needs. It is zero for a full match.
} matcher_t;

static void deinit_matcher(matcher_t *matcher) { re2_free(matcher->own_pattern); }

static tr_status_t init_matcher(const tr_call_t *call, matcher_t *matcher) {
  const regex_state_t *state = call->state;
  *matcher = (matcher_t){.call = call, .pattern = state->pattern, .rewrite = state->rewrite};
  if (call->input_count > 1) {
    tr_str_t source;
    TR_TRY(tr_call_string_input(call, 1, "pattern", &source));
    TR_TRY(compile(source, &matcher->own_pattern));
    matcher->pattern = matcher->own_pattern;
  }
  return call->input_count > 2 ? tr_call_string_input(call, 2, "rewrite", &matcher->rewrite) : TR_OK;
}

static tr_status_t search(const matcher_t *matcher, tr_str_t text, size_t start, re2_span_t *out_spans,
                          bool *out_found) {
  const tr_cancel_t *cancel = matcher->call->context->cancel;
  if (tr_cancel_has_fired(cancel)) return tr_cancel_reason(cancel);
  re2_outcome_t outcome =
      re2_match(matcher->pattern, span_of(text), start, !matcher->span_count, matcher->span_count, out_spans);
  *out_found = outcome == RE2_MATCH;
  return outcome == RE2_NO_MEMORY ? tr_out_of_memory() : TR_OK;
}

static tr_status_t full_match(tr_call_t *call) {
  TR_CLEANUP(deinit_matcher) matcher_t matcher = {0};
  TR_TRY(init_matcher(call, &matcher));
  const tr_tensor_t *input = &call->inputs[0];
  TR_TRY(tr_call_output(call, 0, TR_BOOL, tr_tensor_shape(input)));
  bool *matches = tr_tensor_data(&call->outputs[0]);
  for (int64_t i = 0; i < input->count; i++) TR_TRY(search(&matcher, tr_tensor_string(input, i), 0, NULL, &matches[i]));
  return TR_OK;
}

// Counts the spans that the rewrite needs. RE2 ends a rewrite at a backslash that no digit or backslash follows, and
// this returns whether there is none.
static bool read_rewrite(matcher_t *matcher) {
  tr_str_t rewrite = matcher->rewrite;
  matcher->span_count = 1;
  for (size_t i = 0; i < rewrite.size; i++) {
    if (rewrite.data[i] != '\\' || rewrite.data[++i] == '\\') continue;
    unsigned group = (unsigned)rewrite.data[i] - '0';
    if (group < RE2_MAX_SPANS) {
      matcher->span_count = TR_MAX(matcher->span_count, (int)group + 1);
    } else {
      matcher->rewrite.size = TR_MIN(matcher->rewrite.size, i - 1);
    }
  }
  return matcher->rewrite.size == rewrite.size;
}

static tr_status_t append_rewrite(const matcher_t *matcher, const re2_span_t *spans, tr_buf_t *out) {
  for (size_t i = 0; i < matcher->rewrite.size; i++) {
    const char *next = matcher->rewrite.data;
    if (next[i] != '\\' || next[++i] == '\\') {
      tr_buf_append(out, &next[i], 1);
      continue;
    }
    re2_span_t group = spans[next[i] - '0'];
    if (group.size) tr_buf_append(out, group.data, group.size);
    TR_TRY(tr_memory_check_room(tr_call_memory(matcher->call), out->size));
  }
  return tr_memory_check_room(tr_call_memory(matcher->call), out->size);
}

// To RE2 a surrogate is a character, and so is each byte of any other invalid sequence. A zero follows the text.
static size_t character_size(const char *text) {
  uint8_t lead = (uint8_t)text[0];
  size_t size = lead < 0xc2 || lead > 0xf4 ? 1 : 2 + (lead >= 0xe0) + (lead >= 0xf0);
  for (size_t i = 1; i < size; i++) {
    if (!tr_is_utf8_trail(text[i])) return 1;
  }
  int prefix = size > 1 ? lead << 8 | (uint8_t)text[1] : 0;
  bool is_overlong = (prefix >= 0xe080 && prefix < 0xe0a0) || (prefix >= 0xf080 && prefix < 0xf090);
  return is_overlong || prefix >= 0xf490 ? 1 : size;
}

static tr_status_t replace_in(const void *context, tr_str_t text, tr_buf_t *out) {
  const matcher_t *matcher = context;
  size_t copied = 0;
  size_t last_end = SIZE_MAX;
  for (size_t start = 0; start <= text.size;) {
    re2_span_t spans[RE2_MAX_SPANS];
    bool found = false;
    TR_TRY(search(matcher, text, start, spans, &found));
    if (!found) break;
    size_t begin = (size_t)(spans->data - text.data);
    if (begin + spans->size == last_end) {  // An empty match may not touch the one before it.
      start += character_size(text.data + start);
      continue;
    }
    tr_buf_append(out, text.data + copied, begin - copied);
    TR_TRY(append_rewrite(matcher, spans, out));
    start = copied = last_end = begin + spans->size;
    if (!((const regex_state_t *)matcher->call->state)->replaces_all) break;
  }
  tr_buf_append(out, text.data + copied, text.size - copied);
  return TR_OK;
}

// As in TensorFlow, a rewrite that names a missing group changes nothing, nor does a malformed one of a single match.
static tr_status_t replace(tr_call_t *call) {
  TR_CLEANUP(deinit_matcher) matcher_t matcher = {0};
  TR_TRY(init_matcher(call, &matcher));
  bool is_usable = read_rewrite(&matcher) || ((const regex_state_t *)call->state)->replaces_all;
  if (!is_usable || matcher.span_count > 1 + re2_group_count(matcher.pattern)) return tr_forward_input(call);
  return tr_rewrite_each(call, replace_in, &matcher);
}

// The time also grows with the compiled pattern, which may be large however short its source is.
static double regex_work(const tr_call_t *call) {
  enum { PATTERN_WORK = 10 * 1000 * 1000 };
  return PATTERN_WORK + tr_string_work(call);
}

#define REGEX .state_size = sizeof(regex_state_t), .create = create_regex, .destroy = destroy_regex, .work = regex_work

const tr_kernel_def_t tr_regex_kernels[] = {
    {"RegexFullMatch(input: string, pattern: string) -> (output: bool)", REGEX, .compute = full_match},
    {"StaticRegexFullMatch(input: string) -> (output: bool); pattern: string", REGEX, .compute = full_match},
    {"RegexReplace(input: string, pattern: string, rewrite: string) -> (output: string); replace_global: bool = true",
     REGEX, .compute = replace},
    {"StaticRegexReplace(input: string) -> (output: string); pattern: string; rewrite: string"
     "; replace_global: bool = true",
     REGEX, .compute = replace},
    {0},
};
