#include "monitor/perfetto.h"

#include "base/index.h"
#include "monitor/text.h"
#include "monitor/timeline.h"

typedef struct {
  int process;
  int thread;
  const Tryst__V1__Span *span;
} place_t;

typedef struct {
  const Tryst__V1__Timeline *timeline;
  tr_arena_t *arena;
  tr_buf_t *text;
  bool has_events;
  TR_VECTOR(place_t) sends;
  TR_VECTOR(place_t) receives;
  tr_index_t sends_by_transfer;
} writer_t;

// Consumes `fields`.
static void emit(writer_t *writer, const char *phase, place_t place, json_t *fields) {
  json_t *event = json_pack("{ss si si}", "ph", phase, "pid", place.process, "tid", place.thread);
  if (json_object_update_new(event, fields) != 0) writer->text->failed = true;
  tr_buf_printf(writer->text, writer->has_events ? ",\n" : "\n");
  tr_buf_append_json(writer->text, event);
  writer->has_events = true;
}

static void emit_name(writer_t *writer, place_t place, const char *kind, const char *name) {
  emit(writer, "M", place, json_pack("{ss s{so}}", "name", kind, "args", "name", tr_json_string(name)));
}

static void emit_span(writer_t *writer, place_t place) {
  const Tryst__V1__Span *span = place.span;
  emit(writer, "X", place,
       json_pack("{so so sf sf s{so sf sI}}", "name", tr_json_string(span->node), "cat", tr_json_string(span->op), "ts",
                 span->start_micros, "dur", span->micros, "args", "op", tr_json_string(span->op), "scheduling_delay_us",
                 span->delay_micros, "output_bytes", (json_int_t)span->output_bytes));
  emit(writer, "C", place,
       json_pack("{ss sf s{sI}}", "name", "memory", "ts", span->start_micros + span->micros, "args", "bytes",
                 (json_int_t)span->task_memory_bytes));
}

static void note_transfer(writer_t *writer, place_t place) {
  if (strcmp(place.span->op, "_Recv") == 0) {
    TR_PUSH(writer->arena, &writer->receives, place);
  } else {
    tr_index_add(&writer->sends_by_transfer, writer->arena, TR_KEY_OF(place.span->transfer), writer->sends.count);
    TR_PUSH(writer->arena, &writer->sends, place);
  }
}

// An arrow's end belongs to the slice around its time, and viewers drop one that goes back in time. So it is put just
// before the end of the receive, and not before the send, which a clock that lags could make it.
static void emit_arrow(writer_t *writer, int id, place_t send, place_t receive) {
  const double margin = 0.002;
  double arrival = receive.span->start_micros + TR_MAX(receive.span->micros - margin, 0);
  emit(writer, "s", send,
       json_pack("{ss ss si sf}", "name", "tensor", "cat", "transfer", "id", id, "ts", send.span->start_micros));
  emit(writer, "f", receive,
       json_pack("{ss ss si sf ss}", "name", "tensor", "cat", "transfer", "id", id, "ts",
                 TR_MAX(arrival, send.span->start_micros), "bp", "e"));
}

static tr_status_t emit_all(void *context) {
  writer_t *writer = context;
  Tryst__V1__Lane *const *lanes = writer->timeline->lane;
  place_t place = {0};
  for (size_t i = 0; i < writer->timeline->n_lane; i++) {
    bool opens_task = !i || strcmp(lanes[i]->task, lanes[i - 1]->task) != 0;
    place.thread++;  // Processes and threads share one set of numbers, and a process's own is its main thread.
    if (opens_task) {
      place.process = place.thread++;
      emit_name(writer, place, "process_name", lanes[i]->task);
    }
    emit_name(writer, place, "thread_name", lanes[i]->stream);
    for (size_t j = 0; j < lanes[i]->n_span; j++) {
      place.span = lanes[i]->span[j];
      emit_span(writer, place);
      if (place.span->transfer) note_transfer(writer, place);
    }
  }
  for (int32_t i = 0; i < writer->receives.count; i++) {
    place_t receive = writer->receives.items[i];
    int32_t send = tr_index_get(&writer->sends_by_transfer, TR_KEY_OF(receive.span->transfer));
    if (send >= 0) emit_arrow(writer, i + 1, writer->sends.items[send], receive);
  }
  return TR_OK;
}

tr_status_t tr_perfetto_write(const Tensorflow__StepStats *stats, tr_buf_t *out_text) {
  TR_AUTO_ARENA arena = {0};
  Tryst__V1__Timeline *timeline;
  TR_TRY(tr_timeline_build(stats, &arena, &timeline));
  tr_buf_printf(out_text, "{\"displayTimeUnit\":\"ns\",\"otherData\":{\"is_cut\":%s},\"traceEvents\":[",
                timeline->is_cut ? "true" : "false");
  TR_TRY(tr_arena_guard(&arena, emit_all, &(writer_t){timeline, &arena, .text = out_text}));
  tr_buf_printf(out_text, "\n]}\n");
  return tr_buf_status(out_text);
}
