#include "monitor/prometheus.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/arena.h"
#include "monitor/text.h"

typedef struct {
  const Tryst__V1__Metric *metric;
  const char *labels;  // As they are written between the braces.
} sample_t;

typedef struct {
  Tryst__V1__TaskStatus *const *tasks;
  size_t task_count;
  tr_arena_t arena;
  tr_buf_t *text;
} writer_t;

static char *escape(tr_arena_t *arena, const char *text) {
  char *escaped = tr_arena_alloc(arena, 2 * strlen(text) + 1);
  char *end = escaped;
  for (; *text; text++) {
    if (strchr("\\\"\n", *text)) *end++ = '\\';
    *end++ = (char)(*text == '\n' ? 'n' : *text);
  }
  *end = '\0';
  tr_utf8_sanitize(escaped, (size_t)(end - escaped));
  return escaped;
}

static const char *join_labels(tr_arena_t *arena, const char *task, const Tryst__V1__Metric *metric) {
  const char *labels = tr_arena_printf(arena, "task=\"%s\"", escape(arena, task));
  for (size_t i = 0; i + 1 < metric->n_label; i += 2)
    labels = tr_arena_printf(arena, "%s,%s=\"%s\"", labels, metric->label[i], escape(arena, metric->label[i + 1]));
  return labels;
}

static int compare_samples(const void *a, const void *b) {
  const sample_t *first = a;
  const sample_t *second = b;
  int order = strcmp(first->metric->name, second->metric->name);
  return order ? order : strcmp(first->labels, second->labels);
}

static void write_heading(const Tryst__V1__Metric *metric, tr_buf_t *text) {
  const char *type = metric->type == TRYST__V1__METRIC__TYPE__COUNTER     ? "counter"
                     : metric->type == TRYST__V1__METRIC__TYPE__HISTOGRAM ? "histogram"
                                                                          : "gauge";
  tr_buf_printf(text, "# HELP %s %s\n# TYPE %s %s\n", metric->name, metric->help, metric->name, type);
}

// Adds up samples that have the same name and labels.
static void write_sum(const sample_t *samples, int32_t count, tr_buf_t *text) {
  const Tryst__V1__Metric *metric = samples->metric;
  double value = 0;
  for (int32_t i = 0; i < count; i++) value += samples[i].metric->value;
  if (metric->type != TRYST__V1__METRIC__TYPE__HISTOGRAM) {
    tr_buf_printf(text, "%s{%s} %.15g\n", metric->name, samples->labels, value);
    return;
  }
  uint64_t total = 0;
  for (size_t bucket = 0; bucket <= metric->n_bound; bucket++) {
    for (int32_t i = 0; i < count; i++)
      total += bucket < samples[i].metric->n_bucket ? samples[i].metric->bucket[bucket] : 0;
    tr_buf_printf(text, "%s_bucket{%s,le=", metric->name, samples->labels);
    if (bucket < metric->n_bound) {
      tr_buf_printf(text, "\"%.15g\"} %" PRIu64 "\n", metric->bound[bucket], total);
    } else {
      tr_buf_printf(text, "\"+Inf\"} %" PRIu64 "\n", total);
    }
  }
  tr_buf_printf(text, "%s_sum{%s} %.15g\n", metric->name, samples->labels, value);
  tr_buf_printf(text, "%s_count{%s} %" PRIu64 "\n", metric->name, samples->labels, total);
}

static tr_status_t write_all(void *context) {
  writer_t *writer = context;
  TR_VECTOR(sample_t) samples = {0};
  for (size_t i = 0; i < writer->task_count; i++) {
    const Tryst__V1__TaskStatus *task = writer->tasks[i];
    for (size_t j = 0; j < task->n_metric; j++)
      TR_PUSH(&writer->arena, &samples,
              (sample_t){task->metric[j], join_labels(&writer->arena, task->name, task->metric[j])});
  }
  if (samples.count) qsort(samples.items, (size_t)samples.count, sizeof(sample_t), compare_samples);
  for (int32_t first = 0, end = 0; first < samples.count; first = end) {
    const sample_t *sample = &samples.items[first];
    while (end < samples.count && compare_samples(sample, &samples.items[end]) == 0) end++;
    if (!first || strcmp(sample->metric->name, sample[-1].metric->name) != 0)
      write_heading(sample->metric, writer->text);
    write_sum(sample, end - first, writer->text);
  }
  return tr_buf_status(writer->text);
}

tr_status_t tr_prometheus_write(Tryst__V1__TaskStatus *const *tasks, size_t count, tr_buf_t *out_text) {
  writer_t writer = {tasks, count, .text = out_text};
  tr_status_t status = tr_arena_guard(&writer.arena, write_all, &writer);
  tr_arena_deinit(&writer.arena);
  return status;
}
