// Ops that turn the state of queues, readers, accumulators and random streams into tensors, and back.
#include "kernels/common/arguments.h"
#include "kernels/common/named_resource.h"
#include "kernels/data/core/packed_state.h"
#include "kernels/io/reader.h"
#include "kernels/queues/family.h"
#include "kernels/saving/family.h"
#include "kernels/training/family.h"

static const tr_saveable_t *const saveables[] = {
    &tr_saveable_accumulator, &tr_saveable_barrier,      &tr_saveable_queue,
    &tr_saveable_reader,      &tr_saveable_staging_area, &tr_saveable_staging_map,
};

static tr_status_t transfer(const tr_call_t *call, tr_state_t *state) {
  TR_AUTO_RESOURCE tr_object_t *resource = NULL;
  TR_TRY(tr_call_find_resource(call, 0, NULL, &resource));
  for (size_t i = 0; i < TR_COUNT_OF(saveables); i++) {
    if (saveables[i]->type != resource->type) continue;
    tr_state_expect(state, "kind", resource->type->name);
    saveables[i]->transfer(resource, state);
    return TR_OK;
  }
  return tr_error(TR_UNIMPLEMENTED, "the state of a %s cannot be saved", resource->type->name);
}

static tr_status_t serialize(tr_call_t *call) {
  tr_packed_state_t stream;
  tr_packed_state_begin_saving(tr_call_memory(call), &stream);
  tr_state_report(&stream.state, transfer(call, &stream.state));
  return tr_packed_state_end_saving(&stream, &call->outputs[0]);
}

static tr_status_t deserialize(tr_call_t *call) {
  tr_packed_state_t stream;
  tr_packed_state_begin_restoring(tr_call_memory(call), &call->inputs[1], &stream);
  tr_state_report(&stream.state, transfer(call, &stream.state));
  return tr_packed_state_end_restoring(&stream);
}

// The size of a resource is not among the inputs.
static double unknown_work(TR_UNUSED const tr_call_t *call) { return 1e7; }

// Older ops name a resource by two strings.
static tr_status_t make_handle(tr_call_t *call) {
  static const tr_class_t any_type = {"resource", NULL};
  const tr_tensor_t *names = &call->inputs[0];
  TR_TRY(tr_check_shape(names, "names", TR_SHAPE(2)));
  return tr_resources_make_handle(call->context->resources, tr_tensor_string(names, 0), tr_tensor_string(names, 1),
                                  &any_type, &call->outputs[0]);
}

static tr_status_t read_streams(tr_call_t *call) {
  TR_AUTO_BUF rows = {0};
  tr_counter_table_list(tr_resources_counters(call->context->resources), &rows);
  TR_TRY(tr_buf_status(&rows));
  TR_TRY(tr_call_output(call, 0, TR_UINT64, TR_SHAPE((int64_t)(rows.size / sizeof(uint64_t[2])), 2)));
  memcpy(tr_tensor_data(&call->outputs[0]), tr_buf_str(&rows).data, rows.size);
  return TR_OK;
}

// A stream never goes back. So it does no harm to get a position twice, or one of a stream that another task has.
static tr_status_t advance_streams(tr_call_t *call) {
  const tr_tensor_t *positions = &call->inputs[0];
  TR_TRY(tr_check_shape(positions, "positions", TR_SHAPE(positions->count / 2, 2)));
  tr_counter_table_t *counters = tr_resources_counters(call->context->resources);
  const uint64_t *row = tr_tensor_data(positions);
  for (int64_t i = 0; i < positions->count; i += 2) {
    uint64_t position;
    TR_TRY(tr_counter_table_add(counters, row[i], 0, &position));
    if (position < row[i + 1]) TR_TRY(tr_counter_table_add(counters, row[i], row[i + 1] - position, &position));
  }
  return TR_OK;
}

const tr_kernel_def_t tr_resource_saving_kernels[] = {
    {"stateful _SerializeResource(resource: resource) -> (serialized: variant)", .compute = serialize,
     .work = unknown_work},
    {"stateful _DeserializeResource(resource: resource, serialized: variant) -> ()", .compute = deserialize,
     .work = unknown_work},
    {"stateful _ResourceNamed(names: string) -> (resource: resource)", .compute = make_handle},
    // Each row has the name and the position of a stream. See TR_COUNTER_ATTR.
    {"stateful _RandomStreams() -> (positions: uint64)", .compute = read_streams},
    {"stateful _AdvanceRandomStreams(positions: uint64) -> ()", .compute = advance_streams},
    {0},
};
