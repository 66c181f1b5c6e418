#include <math.h>

#include "monitor/json.h"
#include "monitor/perfetto.h"
#include "monitor/prometheus.h"
#include "monitor/report.h"
#include "monitor/text.h"
#include "monitor/timeline.h"
#include "proto/text_format.h"
#include "tests/support/support.h"

static void assert_holds(tr_buf_t *text, const char *part) {
  if (!memmem(text->data, text->size, part, strlen(part))) fail_msg("no %s in\n%.*s", part, TR_STR_ARGS(*text));
}

static void write_metrics(tr_report_t *report, tr_buf_t *out_text) {
  TR_AUTO_ARENA arena = {0};
  Tryst__V1__TaskStatus *task;
  report->fields.name = "t";
  assert_ok(tr_report_finish(report, &arena, &task));
  assert_ok(tr_prometheus_write(&task, 1, out_text));
}

static void a_bucket_includes_its_upper_end(TR_UNUSED void **state) {
  tr_histogram_t histogram = {0};
  const int64_t durations[] = {-5, 32000, 32001, 64000, 64001, 1000 * TR_SECOND};
  for (size_t i = 0; i < TR_COUNT_OF(durations); i++) tr_histogram_add(&histogram, durations[i]);
  tr_report_t report = {0};
  tr_report_histogram(&report, (tr_metric_t){"h", "Help.", {0}}, &histogram);
  TR_AUTO_BUF text = {0};
  write_metrics(&report, &text);
  assert_holds(&text,
               "le=\"3.2e-05\"} 2\nh_bucket{task=\"t\",le=\"6.4e-05\"} 4\nh_bucket{task=\"t\",le=\"0.000128\"} 5\n");
  assert_holds(&text, "le=\"134.217728\"} 5\nh_bucket{task=\"t\",le=\"+Inf\"} 6\nh_sum{task=\"t\"} 1000.000192002\n");
}

static void equal_samples_add_up_and_labels_are_escaped(TR_UNUSED void **state) {
  tr_report_t report = {0};
  const char *const labels[] = {"b", "a\"\\\n\xff", "b"};
  for (size_t i = 0; i < TR_COUNT_OF(labels); i++)
    tr_report_counter(&report, (tr_metric_t){"c_total", "Help.", {"peer", labels[i]}}, 1 + i);
  TR_AUTO_BUF text = {0};
  write_metrics(&report, &text);
  assert_holds(
      &text,
      "# TYPE c_total counter\nc_total{task=\"t\",peer=\"a\\\"\\\\\\n?\"} 2\nc_total{task=\"t\",peer=\"b\"} 4\n#");
}

static void many_receives_are_counted_and_hide_no_kernel(TR_UNUSED void **state) {
  tr_report_t report = {0};
  for (int i = 0; i < TR_MAX_REPORT_ENTRIES + 10; i++)
    tr_report_wait(&report, (Tryst__V1__Wait){.tensor = "x", .sender = "s"});
  tr_report_wait(&report, (Tryst__V1__Wait){.node = "kernel"});
  TR_AUTO_ARENA arena = {0};
  Tryst__V1__TaskStatus *task;
  assert_ok(tr_report_finish(&report, &arena, &task));
  assert_int_equal(task->unlisted, 10);
  assert_string_equal(task->wait[TR_MAX_REPORT_ENTRIES]->node, "kernel");
  assert_string_equal(task->metric[0]->name, "tryst_waiting_receives");
  assert_int_equal(task->metric[0]->value, TR_MAX_REPORT_ENTRIES + 10);
}

static void json_keeps_ids_whole_and_survives_any_value(TR_UNUSED void **state) {
  Tryst__V1__LiveStep step = TRYST__V1__LIVE_STEP__INIT;
  step.step = UINT64_MAX;
  step.session = "\"\n\xc3";
  step.seconds = NAN;
  TR_AUTO_BUF text = {0};
  tr_message_to_json(&step, &text);
  assert_holds(&text, "{\"step\":\"18446744073709551615\",\"session\":\"\\\"\\n?\",\"runs\":\"\",\"seconds\":\"NaN\",");
}

static void sanitizing_reaches_nested_strings(TR_UNUSED void **state) {
  TR_AUTO_ARENA arena = {0};
  Tryst__V1__TaskStatus *task;
  tr_report_t report = {0};
  tr_report_parked(&report, (Tryst__V1__Parked){.key = "\xcf\x80\xcf"});
  assert_ok(tr_report_finish(&report, &arena, &task));
  tr_message_sanitize(task);
  assert_string_equal(task->parked[0]->key, "\xcf\x80?");
}

// Task b's clock lags, so that its receive seems to end before the send.
static const char stats_text[] =
    "dev_stats { device: 'a/device:CPU:0' thread_names { key: 7 value: 'stream' }"
    "  node_stats { node_name: 'late' all_start_micros: 130 all_end_rel_micros: 5 }"
    "  node_stats { node_name: 'first' all_start_micros: 100 all_end_rel_micros: 20 }"
    "  node_stats { node_name: 'beside' all_start_micros: 110 all_end_rel_micros: 40 }"
    "  node_stats { timeline_label: 's = _Send(x)' all_start_micros: 140 scheduled_micros: 137 thread_id: 7 transfer: "
    "9 } }"
    "dev_stats { device: 'empty' }"
    "dev_stats { device: 'b' is_cut: true"
    "  node_stats { timeline_label: 'r = _Recv()' all_start_micros: 101 all_end_rel_micros: 2 transfer: 9 } }";

static Tensorflow__StepStats *parse_stats(tr_arena_t *arena) {
  Tensorflow__StepStats *stats;
  assert_ok(tr_message_parse_text(&tensorflow__step_stats__descriptor, tr_str(stats_text), arena, &stats));
  return stats;
}

static void waits_that_overlap_get_lanes_of_their_own(TR_UNUSED void **state) {
  TR_AUTO_ARENA arena = {0};
  Tryst__V1__Timeline *timeline;
  assert_ok(tr_timeline_build(parse_stats(&arena), &arena, &timeline));
  assert_int_equal(timeline->n_lane, 4);
  assert_int_equal(timeline->micros, 50);
  assert_true(timeline->is_cut);
  assert_string_equal(timeline->lane[0]->task, "a");
  assert_string_equal(timeline->lane[0]->stream, "stream 7");
  assert_int_equal(timeline->lane[0]->span[0]->delay_micros, 3);
  assert_string_equal(timeline->lane[1]->span[0]->node, "first");
  assert_string_equal(timeline->lane[1]->span[1]->node, "late");
  assert_string_equal(timeline->lane[2]->span[0]->node, "beside");
}

static void an_arrow_never_goes_back_in_time(TR_UNUSED void **state) {
  TR_AUTO_ARENA arena = {0};
  TR_AUTO_BUF text = {0};
  assert_ok(tr_perfetto_write(parse_stats(&arena), &text));
  assert_holds(&text, "\"id\":1,\"ts\":40.0,\"bp\":\"e\"}");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      leak_checked_test(a_bucket_includes_its_upper_end),
      leak_checked_test(equal_samples_add_up_and_labels_are_escaped),
      leak_checked_test(many_receives_are_counted_and_hide_no_kernel),
      leak_checked_test(json_keeps_ids_whole_and_survives_any_value),
      leak_checked_test(sanitizing_reaches_nested_strings),
      leak_checked_test(waits_that_overlap_get_lanes_of_their_own),
      leak_checked_test(an_arrow_never_goes_back_in_time),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
