#include "tests/fuzz/scenario.h"

#include "proto/master.pb-c.h"
#include "proto/wire.h"
#include "tests/fuzz/cluster.h"
#include "tests/fuzz/sandbox.h"
#include "tests/support/graphs.h"

enum { MAX_CALLS = 16 };

static size_t count_of(const fuzz_call_t *calls) {
  size_t count = 1;
  while (calls[count].path) count++;
  return count;
}

const fuzz_call_t *fuzz_scenario_call(const fuzz_call_t *calls, uint8_t variant) {
  return &calls[variant % count_of(calls)];
}

// Looks into the first field too, if that is a message.
static void set_graph(ProtobufCMessage *message, Tensorflow__GraphDef *graph) {
  const ProtobufCFieldDescriptor *fields = message->descriptor->fields;
  for (const ProtobufCFieldDescriptor *field = fields; field < fields + message->descriptor->n_fields; field++) {
    if (field->descriptor != graph->base.descriptor) continue;
    *(void **)((char *)message + field->offset) = graph;
    if (field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF)
      *(uint32_t *)((char *)message + field->quantifier_offset) = field->id;
    return;
  }
  set_graph(*(ProtobufCMessage **)((char *)message + fields->offset), graph);
}

static void write_request(const fuzz_call_t *call, const char *graph, tr_buf_t *out_request) {
  TR_AUTO_ARENA arena = {0};
  ProtobufCMessage *message = fuzz_parse_text(call->type, call->text, &arena);
  if (graph) set_graph(message, test_graph_def(&arena, graph));
  tr_message_pack(message, out_request);
}

// A field that comes again takes the place of the first.
static void override_text(const fuzz_call_t *call, const char *name, const char *value, tr_buf_t *request) {
  const ProtobufCFieldDescriptor *field = protobuf_c_message_descriptor_get_field_by_name(call->type, name);
  if (!field || field->type != PROTOBUF_C_TYPE_STRING) return;
  tr_wire_write_bytes(request, field->id, tr_str(value));
}

static void override_number(const fuzz_call_t *call, const char *name, uint64_t value, tr_buf_t *request) {
  const ProtobufCFieldDescriptor *field = protobuf_c_message_descriptor_get_field_by_name(call->type, name);
  if (!field) return;
  bool is_fixed = field->type == PROTOBUF_C_TYPE_FIXED64;
  tr_wire_write_tag(request, field->id, is_fixed ? TR_WIRE_64_BITS : TR_WIRE_VARINT);
  if (is_fixed) {
    tr_buf_append(request, &value, sizeof value);
  } else {
    tr_wire_write_varint(request, value);
  }
}

// Calls that are cut short may leave things behind, so the last one, which cleans up, gets all the time it needs.
tr_status_t fuzz_scenario_run(const fuzz_call_t *calls, tr_str_t input) {
  static uint64_t input_count;
  input_count++;
  size_t count = count_of(calls);
  size_t chosen = fuzz_take_variant(&input, count);
  TR_AUTO_ARENA arena = {0};
  const char *handles[MAX_CALLS] = {0};
  tr_status_t first_failure = TR_OK;
  for (size_t i = 0; i < count; i++) {
    const fuzz_call_t *call = &calls[i];
    TR_AUTO_BUF request = {0};
    if (i == chosen) {
      tr_buf_append(&request, input.data, input.size);
    } else {
      write_request(call, call->graph, &request);
    }
    for (size_t j = 0; j < i; j++) {
      if (handles[j]) override_text(call, calls[j].gives, handles[j], &request);
    }
    override_number(call, "step_id", input_count, &request);
    override_number(call, "context_id", input_count, &request);
    Tensorflow__PartialRunSetupResponse *response;  // It has nothing but a handle.
    bool may_wait = call->may_fail || (i >= chosen && i + 1 < count);
    tr_status_t status =
        fuzz_call(call->path, tr_buf_str(&request), may_wait ? FUZZ_SHORT_TIMEOUT : FUZZ_LONG_TIMEOUT,
                  &tensorflow__partial_run_setup_response__descriptor, &arena, call->gives ? (void *)&response : NULL);
    if (!status && call->gives) handles[i] = response->partial_run_handle;
    if (call->may_fail) tr_status_free(status);
    if (!call->may_fail) tr_status_keep_first(&first_failure, tr_status_annotate(status, "%s", call->path));
  }
  fuzz_remove_files();
  return first_failure;
}

void fuzz_scenario_seed_graph(const fuzz_call_t *calls, int number, const char *graph, fuzz_seeds_t *seeds) {
  TR_AUTO_BUF request = {0};
  write_request(&calls[number], graph, &request);
  fuzz_seed(seeds, number, tr_buf_str(&request));
}

void fuzz_scenario_seed(const fuzz_call_t *calls, fuzz_seeds_t *seeds) {
  for (int i = 0; calls[i].path; i++) fuzz_scenario_seed_graph(calls, i, calls[i].graph, seeds);
}
