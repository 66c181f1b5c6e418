// Encoded messages merge when they are joined. So each entry is encoded at once, as a status with nothing else in it.
#include "monitor/report.h"

static void append(tr_report_t *report, Tryst__V1__TaskStatus part) {
  part.base.descriptor = &tryst__v1__task_status__descriptor;
  tr_message_pack(&part, &report->lists);
}

static bool admit(tr_report_t *report, int32_t *count) {
  bool has_room = *count < TR_MAX_REPORT_ENTRIES;
  *count += has_room;
  report->fields.unlisted += !has_room;
  return has_room;
}

void tr_report_peer(tr_report_t *report, Tryst__V1__Peer peer) {
  peer.base.descriptor = &tryst__v1__peer__descriptor;
  append(report, (Tryst__V1__TaskStatus){.n_peer = 1, .peer = &(Tryst__V1__Peer *){&peer}});
  const char *address = peer.address && *peer.address ? peer.address : "master";
  tr_report_counter(report,
                    (tr_metric_t){"tryst_peer_sent_bytes_total",
                                  "Bytes sent to a peer since it was connected.",
                                  {"peer", address, "protocol", peer.protocol}},
                    peer.sent_bytes);
  tr_report_counter(report,
                    (tr_metric_t){"tryst_peer_received_bytes_total",
                                  "Bytes received from a peer since it was connected.",
                                  {"peer", address, "protocol", peer.protocol}},
                    peer.received_bytes);
}

void tr_report_live_step(tr_report_t *report, Tryst__V1__LiveStep step) {
  step.base.descriptor = &tryst__v1__live_step__descriptor;
  if (admit(report, &report->live_step_count))
    append(report, (Tryst__V1__TaskStatus){.n_live_step = 1, .live_step = &(Tryst__V1__LiveStep *){&step}});
}

// Kernels have a limit of their own, so that the many receives that wait behind one cannot hide it.
void tr_report_wait(tr_report_t *report, Tryst__V1__Wait wait) {
  wait.base.descriptor = &tryst__v1__wait__descriptor;
  report->waiting_receives += wait.sender != NULL;
  if (admit(report, wait.tensor ? &report->receive_count : &report->kernel_count))
    append(report, (Tryst__V1__TaskStatus){.n_wait = 1, .wait = &(Tryst__V1__Wait *){&wait}});
}

void tr_report_parked(tr_report_t *report, Tryst__V1__Parked parked) {
  parked.base.descriptor = &tryst__v1__parked__descriptor;
  report->waiting_receives += parked.is_receive != 0;
  report->parked_tensors += !parked.is_receive;
  report->parked_bytes += parked.bytes;
  if (admit(report, &report->parked_count))
    append(report, (Tryst__V1__TaskStatus){.n_parked = 1, .parked = &(Tryst__V1__Parked *){&parked}});
}

static void add_metric(tr_report_t *report, tr_metric_t metric, Tryst__V1__Metric sample) {
  sample.base.descriptor = &tryst__v1__metric__descriptor;
  sample.name = (char *)metric.name;
  sample.help = (char *)metric.help;
  sample.label = (char **)metric.labels;
  while (sample.n_label < TR_COUNT_OF(metric.labels) && metric.labels[sample.n_label]) sample.n_label += 2;
  append(report, (Tryst__V1__TaskStatus){.n_metric = 1, .metric = &(Tryst__V1__Metric *){&sample}});
}

void tr_report_gauge(tr_report_t *report, tr_metric_t metric, double value) {
  add_metric(report, metric, (Tryst__V1__Metric){.type = TRYST__V1__METRIC__TYPE__GAUGE, .value = value});
}

void tr_report_counter(tr_report_t *report, tr_metric_t metric, uint64_t value) {
  add_metric(report, metric, (Tryst__V1__Metric){.type = TRYST__V1__METRIC__TYPE__COUNTER, .value = (double)value});
}

void tr_report_seconds(tr_report_t *report, tr_metric_t metric, int64_t nanos) {
  add_metric(report, metric, (Tryst__V1__Metric){.type = TRYST__V1__METRIC__TYPE__COUNTER, .value = tr_seconds(nanos)});
}

void tr_report_histogram(tr_report_t *report, tr_metric_t metric, const tr_histogram_t *histogram) {
  double bounds[TR_HISTOGRAM_BUCKETS];
  uint64_t buckets[TR_HISTOGRAM_BUCKETS];
  for (int i = 0; i < TR_HISTOGRAM_BUCKETS; i++) {
    bounds[i] = tr_seconds(TR_FIRST_BUCKET_END << i);
    buckets[i] = tr_counted(&histogram->buckets[i]);
  }
  add_metric(report, metric,
             (Tryst__V1__Metric){.type = TRYST__V1__METRIC__TYPE__HISTOGRAM,
                                 .value = (double)tr_counted(&histogram->nanos) / TR_SECOND,
                                 .n_bound = TR_HISTOGRAM_BUCKETS - 1,
                                 .bound = bounds,
                                 .n_bucket = TR_HISTOGRAM_BUCKETS,
                                 .bucket = buckets});
}

void tr_report_outcomes(tr_report_t *report, tr_metric_t metric, const tr_outcomes_t *outcomes) {
  metric.labels[0] = "code";
  for (tr_code_t code = TR_CODE_OK; code < TR_COUNT_OF(outcomes->by_code); code++) {
    uint64_t count = tr_counted(&outcomes->by_code[code]);
    metric.labels[1] = tr_code_name(code);
    if (count || code == TR_CODE_OK) tr_report_counter(report, metric, count);
  }
}

tr_status_t tr_report_finish(tr_report_t *report, tr_arena_t *arena, Tryst__V1__TaskStatus **out_status) {
  tr_report_gauge(report, (tr_metric_t){"tryst_waiting_receives", "Receives that wait for a tensor.", {0}},
                  (double)report->waiting_receives);
  tr_report_gauge(report, (tr_metric_t){"tryst_parked_tensors", "Tensors in the global rendezvous.", {0}},
                  (double)report->parked_tensors);
  tr_report_gauge(report, (tr_metric_t){"tryst_parked_bytes", "The size of the tensors in the global rendezvous.", {0}},
                  (double)report->parked_bytes);
  append(report, report->fields);
  TR_AUTO_BUF bytes = report->lists;
  TR_TRY(tr_buf_status(&bytes));
  return tr_message_unpack(&tryst__v1__task_status__descriptor, tr_buf_str(&bytes), arena, out_status);
}

tr_str_t tr_task_of_device(tr_str_t device) {
  const char *end = memmem(device.data, device.size, "/device:", strlen("/device:"));
  return end ? (tr_str_t){device.data, (size_t)(end - device.data)} : device;
}
