// Regular expressions. TensorFlow's are RE2's, which cannot backtrack. PCRE2 reads the same syntax but can, so a match
// that takes too many steps or too much memory is RESOURCE_EXHAUSTED.
#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include "base/alloc.h"
#include "kernels/strings/each.h"
#include "kernels/strings/family.h"

enum { BASE_STEPS = 10 * 1000 * 1000, STEPS_PER_BYTE = 100, MAX_HEAP_KIB = 256 << 10, REWRITE_GROUPS = 10 };

typedef struct {
  pcre2_general_context *allocator;
  pcre2_code *code;
} regex_t;

static void *allocate(size_t size, TR_UNUSED void *context) { return tr_alloc(size); }

static void release(void *block, TR_UNUSED void *context) { tr_free(block); }

static void deinit_regex(regex_t *regex) {
  pcre2_code_free(regex->code);
  pcre2_general_context_free(regex->allocator);
}

static tr_status_t compile(tr_str_t pattern, bool is_full_match, regex_t *regex) {
  regex->allocator = pcre2_general_context_create(allocate, release, NULL);
  pcre2_compile_context *context = regex->allocator ? pcre2_compile_context_create(regex->allocator) : NULL;
  if (!context) return tr_out_of_memory();
  uint32_t options = PCRE2_UTF | PCRE2_MATCH_INVALID_UTF | PCRE2_DOLLAR_ENDONLY | PCRE2_NEVER_BACKSLASH_C;
  if (is_full_match) options |= PCRE2_ANCHORED | PCRE2_ENDANCHORED;
  int error;
  size_t offset;
  regex->code = pcre2_compile((PCRE2_SPTR)pattern.data, pattern.size, options, &error, &offset, context);
  pcre2_compile_context_free(context);
  if (!regex->code && error == PCRE2_ERROR_HEAP_FAILED) return tr_out_of_memory();
  if (!regex->code) {
    PCRE2_UCHAR reason[128];
    pcre2_get_error_message(error, reason, sizeof reason);
    return tr_invalid("Invalid pattern '%.200s': %s at byte %zu", pattern.data, (char *)reason, offset);
  }
  pcre2_jit_compile(regex->code, PCRE2_JIT_COMPLETE);  // Without machine code, matching interprets the pattern.
  return TR_OK;
}

// Patterns that are attrs are compiled once.
typedef struct {
  regex_t regex;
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
  tr_str_t pattern;
  TR_TRY(tr_attr_keep_string(setup->node, "pattern", &pattern));
  tr_status_t status = compile(pattern, !replaces, &regex->regex);
  tr_kept_string_free(pattern);
  return status;
}

static void destroy_regex(void *state) {
  deinit_regex(&((regex_state_t *)state)->regex);
  tr_kept_string_free(((regex_state_t *)state)->rewrite);
}

// What one call needs to match.
typedef struct {
  const tr_call_t *call;
  regex_t own_regex;
  const regex_t *regex;
  pcre2_match_context *limits;
  pcre2_match_data *match;
  tr_str_t rewrite;
} matcher_t;

static void deinit_matcher(matcher_t *matcher) {
  pcre2_match_data_free(matcher->match);
  pcre2_match_context_free(matcher->limits);
  deinit_regex(&matcher->own_regex);
}

static tr_status_t init_matcher(const tr_call_t *call, bool is_full_match, matcher_t *matcher) {
  const regex_state_t *state = call->state;
  *matcher = (matcher_t){.call = call, .regex = &state->regex, .rewrite = state->rewrite};
  if (call->input_count > 1) {
    tr_str_t pattern;
    TR_TRY(tr_call_string_input(call, 1, "pattern", &pattern));
    TR_TRY(compile(pattern, is_full_match, &matcher->own_regex));
    matcher->regex = &matcher->own_regex;
  }
  if (call->input_count > 2) TR_TRY(tr_call_string_input(call, 2, "rewrite", &matcher->rewrite));
  matcher->limits = pcre2_match_context_create(matcher->regex->allocator);
  matcher->match = pcre2_match_data_create(REWRITE_GROUPS, matcher->regex->allocator);
  if (!matcher->limits || !matcher->match) return tr_out_of_memory();
  pcre2_set_heap_limit(matcher->limits, MAX_HEAP_KIB);
  return TR_OK;
}

static tr_status_t search(const matcher_t *matcher, tr_str_t text, size_t start, bool *out_found) {
  const tr_cancel_t *cancel = matcher->call->context->cancel;
  if (tr_cancel_has_fired(cancel)) return tr_cancel_reason(cancel);
  pcre2_set_match_limit(matcher->limits, (uint32_t)TR_MIN(BASE_STEPS + STEPS_PER_BYTE * text.size, INT32_MAX));
  const pcre2_code *code = matcher->regex->code;
  int result = pcre2_match(code, (PCRE2_SPTR)text.data, text.size, start, 0, matcher->match, matcher->limits);
  if (result == PCRE2_ERROR_JIT_STACKLIMIT) {
    result = pcre2_match(code, (PCRE2_SPTR)text.data, text.size, start, PCRE2_NO_JIT, matcher->match, matcher->limits);
  }
  *out_found = result >= 0;
  if (result >= PCRE2_ERROR_NOMATCH) return TR_OK;
  PCRE2_UCHAR reason[128];
  pcre2_get_error_message(result, reason, sizeof reason);
  return tr_error(TR_RESOURCE_EXHAUSTED, "the pattern backtracks too much on '%.100s': %s", text.data, (char *)reason);
}

static tr_status_t full_match(tr_call_t *call) {
  TR_CLEANUP(deinit_matcher) matcher_t matcher = {0};
  TR_TRY(init_matcher(call, true, &matcher));
  const tr_tensor_t *input = &call->inputs[0];
  TR_TRY(tr_call_output(call, 0, TR_BOOL, tr_tensor_shape(input)));
  bool *matches = tr_tensor_data(&call->outputs[0]);
  const size_t *bounds = pcre2_get_ovector_pointer(matcher.match);
  for (int64_t i = 0; i < input->count; i++) {
    tr_str_t text = tr_tensor_string(input, i);
    TR_TRY(search(&matcher, text, 0, &matches[i]));
    // To PCRE2, bytes that are not UTF-8 may end the subject.
    matches[i] = matches[i] && bounds[0] == 0 && bounds[1] == text.size;
  }
  return TR_OK;
}

// Gives the highest group that `rewrite` refers to.
static tr_status_t check_rewrite(tr_str_t rewrite, uint32_t *out_highest) {
  *out_highest = 0;
  for (size_t i = 0; i < rewrite.size; i++) {
    if (rewrite.data[i] != '\\' || rewrite.data[++i] == '\\') continue;
    uint32_t group = (uint32_t)rewrite.data[i] - '0';
    TR_REQUIRE(group < REWRITE_GROUPS, "in the rewrite '%s', a digit or a backslash must follow each backslash",
               rewrite.data);
    *out_highest = TR_MAX(*out_highest, group);
  }
  return TR_OK;
}

static tr_status_t append_rewrite(const matcher_t *matcher, tr_str_t text, tr_buf_t *out) {
  const size_t *bounds = pcre2_get_ovector_pointer(matcher->match);
  for (size_t i = 0; i < matcher->rewrite.size; i++) {
    const char *next = matcher->rewrite.data;
    if (next[i] != '\\' || next[++i] == '\\') {
      tr_buf_append(out, &next[i], 1);
      continue;
    }
    const size_t *group = &bounds[2 * (next[i] - '0')];
    if (group[0] < group[1]) tr_buf_append(out, text.data + group[0], group[1] - group[0]);
    TR_TRY(tr_memory_check_room(tr_call_memory(matcher->call), out->size));
  }
  return tr_memory_check_room(tr_call_memory(matcher->call), out->size);
}

static tr_status_t replace_in(const void *context, tr_str_t text, tr_buf_t *out) {
  const matcher_t *matcher = context;
  const size_t *bounds = pcre2_get_ovector_pointer(matcher->match);
  size_t copied = 0;
  size_t last_end = SIZE_MAX;
  for (size_t start = 0; start <= text.size;) {
    bool found = false;
    TR_TRY(search(matcher, text, start, &found));
    if (!found || bounds[0] < copied) break;
    if (bounds[1] == last_end) {  // An empty match may not touch the one before it.
      for (start++; start < text.size && tr_is_utf8_trail(text.data[start]);) start++;
      continue;
    }
    tr_buf_append(out, text.data + copied, bounds[0] - copied);
    TR_TRY(append_rewrite(matcher, text, out));
    start = copied = last_end = bounds[1];
    if (!((const regex_state_t *)matcher->call->state)->replaces_all) break;
  }
  tr_buf_append(out, text.data + copied, text.size - copied);
  return TR_OK;
}

static tr_status_t replace(tr_call_t *call) {
  TR_CLEANUP(deinit_matcher) matcher_t matcher = {0};
  TR_TRY(init_matcher(call, false, &matcher));
  uint32_t highest;
  TR_TRY(check_rewrite(matcher.rewrite, &highest));
  uint32_t group_count = 0;
  pcre2_pattern_info(matcher.regex->code, PCRE2_INFO_CAPTURECOUNT, &group_count);
  if (highest <= group_count) return tr_rewrite_each(call, replace_in, &matcher);
  return tr_forward_input(call);  // As in TensorFlow, such a rewrite changes nothing.
}

static double regex_work(const tr_call_t *call) { return BASE_STEPS + tr_string_work(call); }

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
