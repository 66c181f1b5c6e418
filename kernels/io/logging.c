// Ops that report on a running graph.
#include <stdio.h>

#include "base/clock.h"
#include "io/files/files.h"
#include "kernels/common/arguments.h"
#include "kernels/common/files.h"
#include "kernels/common/string_output.h"
#include "kernels/io/family.h"
#include "kernels/strings/describe.h"

typedef struct {
  int64_t limit;
  int64_t max_prints;  // Negative for no limit.
  atomic_int_fast64_t print_count;
  tr_str_t text;  // It goes before Print's tensors, and after PrintV2's string.
  tr_str_t stream;
} report_t;

static tr_status_t create_assert(const tr_setup_t *setup, void *state) {
  ((report_t *)state)->limit = tr_attr_int(setup->node, "summarize");
  return TR_OK;
}

static void destroy_report(void *state) {
  tr_kept_string_free(((report_t *)state)->text);
  tr_kept_string_free(((report_t *)state)->stream);
}

// Appends all inputs but the first, each in brackets.
static void describe_data(const tr_call_t *call, int64_t limit, const char *separator, tr_buf_t *out) {
  for (int i = 1; i < call->input_count; i++) {
    tr_buf_printf(out, "%s[", i > 1 ? separator : "");
    tr_describe_start(&call->inputs[i], limit, out);
    tr_buf_append(out, "]", 1);
  }
}

static tr_status_t check_assertion(tr_call_t *call) {
  enum { MAX_SHOWN = 1024 };  // No more would fit in a status.
  TR_TRY(tr_check_rank(&call->inputs[0], "condition", 0));
  if (tr_tensor_int(&call->inputs[0], 0)) return TR_OK;
  int64_t limit = ((report_t *)call->state)->limit;
  TR_AUTO_BUF data = {0};
  describe_data(call, limit < 0 || limit > MAX_SHOWN ? MAX_SHOWN : limit, " ", &data);
  return tr_invalid("assertion failed: %.*s", (int)TR_MIN(data.size, INT_MAX), tr_buf_str(&data).data);
}

static tr_status_t write_to(FILE *stream, const tr_buf_t *text) {
  TR_TRY(tr_buf_status(text));
  fwrite(tr_buf_str(text).data, 1, text->size, stream);
  fflush(stream);
  return TR_OK;
}

static tr_status_t create_print(const tr_setup_t *setup, void *state) {
  report_t *report = state;
  report->limit = tr_attr_int(setup->node, "summarize");
  report->max_prints = tr_attr_int(setup->node, "first_n");
  return tr_attr_keep_string(setup->node, "message", &report->text);
}

static tr_status_t print_tensors(tr_call_t *call) {
  report_t *report = call->state;
  tr_tensor_share(&call->inputs[0], &call->outputs[0]);
  if (report->max_prints >= 0 && atomic_fetch_add(&report->print_count, 1) >= report->max_prints) return TR_OK;
  TR_AUTO_BUF line = {0};
  tr_buf_append(&line, report->text.data, report->text.size);
  describe_data(call, report->limit, "", &line);
  tr_buf_append(&line, "\n", 1);
  return write_to(stderr, &line);
}

static bool is_file(tr_str_t stream) { return tr_str_consume(&stream, "file://"); }

static tr_status_t create_print_string(const tr_setup_t *setup, void *state) {
  static const char *const streams[] = {"stdout", "stderr", "log(info)", "log(warning)", "log(error)"};
  report_t *report = state;
  TR_TRY(tr_attr_keep_string(setup->node, "end", &report->text));
  TR_TRY(tr_attr_keep_string(setup->node, "output_stream", &report->stream));
  bool is_known = is_file(report->stream);
  for (size_t i = 0; i < TR_COUNT_OF(streams); i++) is_known |= tr_str_is(report->stream, streams[i]);
  TR_REQUIRE(is_known,
             "output_stream must be stdout, stderr, log(info), log(warning), log(error) or file://PATH, not '%s'",
             report->stream.data);
  return TR_OK;
}

static tr_status_t print_string(tr_call_t *call) {
  const report_t *report = call->state;
  tr_str_t text;
  TR_TRY(tr_call_string_input(call, 0, "input", &text));
  TR_AUTO_BUF line = {0};
  tr_buf_append(&line, text.data, text.size);
  tr_buf_append(&line, report->text.data, report->text.size);
  if (!is_file(report->stream)) return write_to(tr_str_is(report->stream, "stdout") ? stdout : stderr, &line);
  TR_TRY(tr_buf_status(&line));
  tr_files_t files = tr_files_of(call->context);
  tr_path_t path;
  TR_TRY(tr_path_make(report->stream, "", &path));
  TR_AUTO_FILE file = {0};
  TR_TRY(tr_file_open_to_append(&files, &path, &file));
  return tr_file_append(&files, &file, tr_buf_str(&line));
}

static tr_status_t timestamp(tr_call_t *call) {
  call->outputs[0] = tr_tensor_scalar(TR_DOUBLE, &(double){(double)tr_wall_time() / TR_SECOND});
  return TR_OK;
}

#define REPORT .state_size = sizeof(report_t), .destroy = destroy_report

// Printing blocks when whoever reads the output does not keep up.
const tr_kernel_def_t tr_logging_kernels[] = {
    {"stateful Assert(condition: bool, data: T) -> (); T: list(type) >= 1; summarize: int = 3", REPORT,
     .flags = TR_KERNEL_TRIVIAL, .create = create_assert, .compute = check_assertion},
    {"stateful Print(input: T, data: U) -> (output: T); T: type; U: list(type); message: string = ''"
     "; first_n: int = -1; summarize: int = 3",
     REPORT, .flags = TR_KERNEL_BLOCKING, .create = create_print, .compute = print_tensors},
    {"stateful PrintV2(input: string) -> (); output_stream: string = 'stderr'; end: string = '\n'", REPORT,
     .flags = TR_KERNEL_BLOCKING, .create = create_print_string, .compute = print_string},
    {"stateful Timestamp() -> (ts: double)", .compute = timestamp},
    {0},
};
