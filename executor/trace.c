#include "executor/trace.h"

#include <unistd.h>

#include "base/clock.h"
#include "tensor/proto.h"

typedef struct {
  tr_trace_t *trace;
  const tr_trace_event_t *event;
} addition_t;

uint32_t tr_thread_id(void) {
  static _Thread_local uint32_t id;
  if (!id) id = (uint32_t)gettid();
  return id;
}

// "name = Op(input, input)", from which TensorFlow's timeline draws its arrows.
static char *make_label(tr_arena_t *arena, const tr_trace_event_t *event) {
  size_t size = strlen(event->name) + strlen(event->op_name) + sizeof " = ()";
  for (int32_t i = 0; i < event->input_count; i++) size += strlen(event->input_names[i]) + strlen(", ");
  char *label = tr_arena_alloc(arena, size);
  char *end = stpcpy(stpcpy(stpcpy(stpcpy(label, event->name), " = "), event->op_name), "(");
  for (int32_t i = 0; i < event->input_count; i++) end = stpcpy(stpcpy(end, i ? ", " : ""), event->input_names[i]);
  stpcpy(end, ")");
  return label;
}

static Tensorflow__NodeOutput *describe_output(tr_arena_t *arena, int32_t port, const tr_tensor_t *tensor) {
  Tensorflow__AllocationDescription *allocation =
      tr_message_new(&tensorflow__allocation_description__descriptor, arena);
  allocation->requested_bytes = (int64_t)tr_tensor_bytes(tensor);
  allocation->allocator_name = "cpu";
  Tensorflow__NodeOutput *output = tr_message_new(&tensorflow__node_output__descriptor, arena);
  output->slot = port;
  output->tensor_description = tr_message_new(&tensorflow__tensor_description__descriptor, arena);
  output->tensor_description->dtype = tensor->dtype;
  output->tensor_description->allocation_description = allocation;
  if (tr_tensor_is_set(tensor)) output->tensor_description->shape = tr_shape_to_proto(tr_tensor_shape(tensor), arena);
  return output;
}

static tr_status_t add(void *context) {
  const addition_t *addition = context;
  const tr_trace_event_t *event = addition->event;
  tr_arena_t *arena = &addition->trace->arena;
  Tensorflow__NodeExecStats *stats = tr_message_new(&tensorflow__node_exec_stats__descriptor, arena);
  stats->node_name = tr_arena_strdup(arena, tr_str(event->name));
  stats->timeline_label = make_label(arena, event);
  stats->thread_id = event->timing.thread;

  int64_t to_wall_time = tr_wall_time() - tr_now();
  stats->scheduled_nanos = event->timing.scheduled + to_wall_time;
  stats->all_start_nanos = event->timing.started + to_wall_time;
  stats->op_end_rel_nanos = stats->all_end_rel_nanos = event->timing.ended - event->timing.started;
  stats->scheduled_micros = stats->scheduled_nanos / TR_MICROSECOND;
  stats->all_start_micros = stats->all_start_nanos / TR_MICROSECOND;
  stats->op_end_rel_micros = stats->all_end_rel_micros = stats->all_end_rel_nanos / TR_MICROSECOND;

  stats->n_output = (size_t)event->output_count;
  stats->output = TR_ARENA_NEW(arena, Tensorflow__NodeOutput *, event->output_count);
  for (int32_t i = 0; i < event->output_count; i++) stats->output[i] = describe_output(arena, i, &event->outputs[i]);
  TR_PUSH(arena, &addition->trace->events, stats);
  return TR_OK;
}

tr_status_t tr_trace_add(tr_trace_t *trace, const tr_trace_event_t *event) {
  if (trace->events.count == TR_MAX_TRACE_EVENTS) return TR_OK;
  return tr_arena_guard(&trace->arena, add, &(addition_t){trace, event});
}
