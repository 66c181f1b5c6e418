#include "monitor/timeline.h"

#include <stdlib.h>

#include "monitor/report.h"

typedef const Tensorflow__NodeExecStats *event_t;

typedef struct {
  const Tensorflow__StepStats *stats;
  tr_arena_t *arena;
  long double origin;
  TR_VECTOR(Tryst__V1__Lane *) lanes;
  Tryst__V1__Timeline *timeline;
} builder_t;

// The times come from other processes, and in floating point they cannot overflow.
static long double nanos_of(int64_t nanos, int64_t micros) {
  return nanos ? nanos : (long double)micros * TR_MICROSECOND;
}
static long double start_of(event_t event) { return nanos_of(event->all_start_nanos, event->all_start_micros); }
static double end_of(const Tryst__V1__Span *span) { return span->start_micros + span->micros; }

// The label is "name = Op(inputs)".
static char *op_of(event_t event, tr_arena_t *arena) {
  const char *op = strstr(event->timeline_label, " = ");
  op = op ? op + strlen(" = ") : "";
  return tr_arena_strdup(arena, (tr_str_t){op, strcspn(op, "(")});
}

static Tryst__V1__Span *make_span(const builder_t *builder, event_t event) {
  Tryst__V1__Span *span = tr_message_new(&tryst__v1__span__descriptor, builder->arena);
  span->node = tr_arena_strdup(builder->arena, tr_str(event->node_name));
  span->op = op_of(event, builder->arena);
  span->start_micros = (double)((start_of(event) - builder->origin) / TR_MICROSECOND);
  span->micros = (double)(TR_MAX(nanos_of(event->all_end_rel_nanos, event->all_end_rel_micros), 0) / TR_MICROSECOND);
  long double scheduled = nanos_of(event->scheduled_nanos, event->scheduled_micros);
  if (scheduled) span->delay_micros = (double)(TR_MAX(start_of(event) - scheduled, 0) / TR_MICROSECOND);
  for (size_t i = 0; i < event->n_output; i++) {
    const Tensorflow__TensorDescription *tensor = event->output[i]->tensor_description;
    if (tensor && tensor->allocation_description)
      span->output_bytes += (uint64_t)tensor->allocation_description->requested_bytes;
  }
  if (event->n_memory) span->task_memory_bytes = (uint64_t)event->memory[0]->allocator_bytes_in_use;
  span->transfer = event->transfer;
  builder->timeline->micros = TR_MAX(builder->timeline->micros, end_of(span));
  return span;
}

// Thread 0, where nodes wait, comes last.
static int compare_events(const void *a, const void *b) {
  event_t first = *(const event_t *)a;
  event_t second = *(const event_t *)b;
  if (first->thread_id != second->thread_id) return first->thread_id - 1 < second->thread_id - 1 ? -1 : 1;
  return (start_of(first) > start_of(second)) - (start_of(first) < start_of(second));
}

static const char *thread_name(const Tensorflow__DeviceStepStats *device, uint32_t thread) {
  for (size_t i = 0; i < device->n_thread_names; i++) {
    if (device->thread_names[i]->key == thread) return device->thread_names[i]->value;
  }
  return "thread";
}

typedef struct {
  TR_VECTOR(Tryst__V1__Span *) spans;
  double end;
} row_t;

// Looking at only so many rows keeps the time linear when thousands of receives wait at once.
static int32_t find_free_row(const row_t *rows, int32_t count, double start, int32_t *rover) {
  enum { TRIES = 32 };
  for (int32_t i = 0; i < TR_MIN(count, TRIES); i++) {
    if (rows[i].end <= start) return i;
  }
  for (int32_t i = 0; count > TRIES && i < TRIES; i++) {
    *rover = (*rover + 1) % count;
    if (rows[*rover].end <= start) return *rover;
  }
  return count;
}

// A thread runs one node at a time, so only waits need several lanes.
static void add_lanes(builder_t *builder, char *task, char *stream, const event_t *events, size_t count) {
  TR_VECTOR(row_t) rows = {0};
  int32_t rover = 0;
  for (size_t i = 0; i < count; i++) {
    Tryst__V1__Span *span = make_span(builder, events[i]);
    int32_t row = find_free_row(rows.items, rows.count, span->start_micros, &rover);
    if (row == rows.count) TR_PUSH(builder->arena, &rows, (row_t){0});
    TR_PUSH(builder->arena, &rows.items[row].spans, span);
    rows.items[row].end = end_of(span);
  }
  for (int32_t i = 0; i < rows.count; i++) {
    Tryst__V1__Lane *lane = tr_message_new(&tryst__v1__lane__descriptor, builder->arena);
    lane->task = task;
    lane->stream = stream;
    lane->span = rows.items[i].spans.items;
    lane->n_span = (size_t)rows.items[i].spans.count;
    TR_PUSH(builder->arena, &builder->lanes, lane);
  }
}

static void add_device(builder_t *builder, const Tensorflow__DeviceStepStats *device) {
  if (!device->n_node_stats) return;
  char *task = tr_arena_strdup(builder->arena, tr_task_of_device(tr_str(device->device)));
  event_t *events = tr_arena_copy(builder->arena, device->node_stats, device->n_node_stats * sizeof(event_t));
  qsort(events, device->n_node_stats, sizeof(event_t), compare_events);
  for (size_t first = 0, end = 0; first < device->n_node_stats; first = end) {
    uint32_t thread = events[first]->thread_id;
    while (end < device->n_node_stats && events[end]->thread_id == thread) end++;
    char *stream = thread ? tr_arena_printf(builder->arena, "%s %u", thread_name(device, thread), thread) : "waiting";
    add_lanes(builder, task, stream, events + first, end - first);
  }
  builder->timeline->is_cut |= device->is_cut;
}

static tr_status_t build(void *context) {
  builder_t *builder = context;
  const Tensorflow__StepStats *stats = builder->stats;
  builder->timeline = tr_message_new(&tryst__v1__timeline__descriptor, builder->arena);
  if (!stats) return TR_OK;
  for (size_t i = 0; i < stats->n_dev_stats; i++) {
    for (size_t j = 0; j < stats->dev_stats[i]->n_node_stats; j++) {
      long double start = start_of(stats->dev_stats[i]->node_stats[j]);
      if (!builder->origin || start < builder->origin) builder->origin = start;
    }
  }
  for (size_t i = 0; i < stats->n_dev_stats; i++) add_device(builder, stats->dev_stats[i]);
  builder->timeline->time = (double)(builder->origin / TR_SECOND);
  builder->timeline->lane = builder->lanes.items;
  builder->timeline->n_lane = (size_t)builder->lanes.count;
  return TR_OK;
}

tr_status_t tr_timeline_build(const Tensorflow__StepStats *stats, tr_arena_t *arena,
                              Tryst__V1__Timeline **out_timeline) {
  builder_t builder = {.stats = stats, .arena = arena};
  tr_status_t status = tr_arena_guard(arena, build, &builder);
  *out_timeline = status ? NULL : builder.timeline;
  return status;
}
