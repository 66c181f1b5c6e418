#include "kernels/strings/describe.h"
#include "kernels/strings/each.h"
#include "kernels/strings/family.h"

typedef struct {
  tr_str_t template;
  tr_str_t placeholder;
  int64_t limit;
} format_t;

// Takes the text before the next placeholder off the front of `rest`, and the placeholder too. False if there is none.
static bool take_piece(tr_str_t *rest, tr_str_t placeholder, tr_str_t *out_piece) {
  const char *found = placeholder.size ? memmem(rest->data, rest->size, placeholder.data, placeholder.size) : NULL;
  if (!found) return false;
  *out_piece = (tr_str_t){rest->data, (size_t)(found - rest->data)};
  *rest = tr_str_from(*rest, out_piece->size + placeholder.size);
  return true;
}

static tr_status_t create_format(const tr_setup_t *setup, void *state) {
  format_t *format = state;
  format->limit = tr_attr_int(setup->node, "summarize");
  TR_TRY(tr_attr_keep_string(setup->node, "template", &format->template));
  TR_TRY(tr_attr_keep_string(setup->node, "placeholder", &format->placeholder));
  int64_t count = 0;
  for (tr_str_t rest = format->template, piece; take_piece(&rest, format->placeholder, &piece);) count++;
  TR_REQUIRE(count == setup->node->inputs.count, "the template has %" PRId64 " placeholders for %d inputs", count,
             setup->node->inputs.count);
  return TR_OK;
}

static void destroy_format(void *state) {
  tr_kept_string_free(((format_t *)state)->template);
  tr_kept_string_free(((format_t *)state)->placeholder);
}

static tr_status_t string_format(tr_call_t *call) {
  const format_t *format = call->state;
  TR_AUTO_BUF text = {0};
  tr_str_t rest = format->template;
  tr_str_t piece;
  for (int i = 0; take_piece(&rest, format->placeholder, &piece); i++) {
    tr_buf_append(&text, piece.data, piece.size);
    TR_TRY(tr_describe_edges(tr_call_memory(call), &call->inputs[i], format->limit, &text));
  }
  tr_buf_append(&text, rest.data, rest.size);
  return tr_call_output_string(call, 0, &text);
}

const tr_kernel_def_t tr_format_kernels[] = {
    {"StringFormat(inputs: T) -> (output: string); T: list(type); template: string = '%s'"
     "; placeholder: string = '%s'; summarize: int = 3",
     .state_size = sizeof(format_t), .create = create_format, .destroy = destroy_format, .compute = string_format,
     .work = tr_string_work},
    {0},
};
