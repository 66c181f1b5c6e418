#include "kernels/common/arguments.h"
#include "kernels/common/files.h"
#include "kernels/common/named_resource.h"
#include "kernels/common/string_output.h"
#include "kernels/io/family.h"
#include "kernels/io/reader.h"
#include "kernels/queues/queue.h"

typedef struct {
  tr_resource_name_t name;
  tr_reader_options_t options;
} reader_node_t;

static tr_status_t read_size(const tr_node_t *node, const char *name, int64_t least, uint64_t *out_size) {
  int64_t size = tr_attr_int(node, name);
  TR_REQUIRE(size >= least, "%s must be at least %" PRId64 ", not %" PRId64, name, least, size);
  *out_size = (uint64_t)size;
  return TR_OK;
}

static tr_status_t read_layout(const tr_node_t *node, tr_fixed_layout_t *out_layout) {
  TR_TRY(read_size(node, "header_bytes", 0, &out_layout->header_size));
  TR_TRY(read_size(node, "record_bytes", 1, &out_layout->record_size));
  TR_TRY(read_size(node, "footer_bytes", 0, &out_layout->footer_size));
  TR_TRY(read_size(node, "hop_bytes", 0, &out_layout->hop_size));
  if (out_layout->hop_size == 0) out_layout->hop_size = out_layout->record_size;
  return TR_OK;
}

static tr_status_t create_reader_node(const tr_setup_t *setup, void *state) {
  const tr_node_t *node = setup->node;
  tr_reader_options_t *options = &((reader_node_t *)state)->options;
  options->kind = *(const tr_reader_kind_t *)setup->def->data;
  if (options->kind == TR_FIXED_LENGTH_READER) TR_TRY(read_layout(node, &options->layout));
  if (options->kind == TR_TEXT_LINE_READER) options->header_lines = tr_attr_int(node, "skip_header_lines");
  const char *compression = options->kind == TR_TFRECORD_READER ? "compression_type" : "encoding";
  if (tr_op_find_attr(node->op, compression)) {
    TR_TRY(tr_compression_named(tr_attr_string(node, compression), &options->compression));
  }
  return tr_resource_name_init(setup, &tr_reader_class, TR_PRIVATE_TO_KERNEL, &((reader_node_t *)state)->name);
}

static tr_status_t make_reader(const tr_call_t *call, TR_UNUSED const char *name, tr_object_t **out_reader) {
  *out_reader = (tr_object_t *)tr_reader_create(&((const reader_node_t *)call->state)->options);
  return *out_reader ? TR_OK : tr_out_of_memory();
}

static tr_status_t publish_reader(tr_call_t *call) {
  TR_AUTO_RESOURCE tr_io_reader_t *reader = NULL;
  return tr_resource_publish(call, call->state, make_reader, &reader);
}

static tr_status_t count_progress(tr_call_t *call) {
  TR_AUTO_RESOURCE tr_io_reader_t *reader = NULL;
  TR_TRY(tr_call_find_resource(call, 0, &tr_reader_class, &reader));
  bool counts_records = *(const bool *)call->def->data;
  call->outputs[0] =
      tr_tensor_scalar(TR_INT64, &(int64_t){counts_records ? reader->record_count : reader->finished_count});
  return TR_OK;
}

// A call that waits for its turn at a reader, and then acts on a blocking stream.
typedef struct {
  tr_waiting_op_t op;
  tr_io_reader_t *reader;
  tr_work_t work;
  tr_dequeue_t dequeue;
} reader_call_t;

typedef struct {
  tr_status_t (*act)(tr_call_t *call, tr_io_reader_t *reader);
  bool needs_work;  // Then `act` sets no output if the work turns out to have no more records, and is called again.
} action_t;

static void release_reader(reader_call_t *reader_call, tr_status_t status) {
  tr_io_reader_t *reader = reader_call->reader;
  tr_lock(&reader->waitable.mutex);
  reader->is_taken = false;
  tr_waitable_wake_and_unlock(&reader->waitable);
  tr_release(&reader->waitable.object);
  reader_call->op.call->done(reader_call->op.call, status);
}

static void go_on(reader_call_t *reader_call) {
  tr_streams_submit(reader_call->op.call->context->device->env->blocking_streams, &reader_call->work);
}

static void on_dequeued(tr_waiting_op_t *op, tr_status_t status) {
  reader_call_t *reader_call = TR_CONTAINER_OF(op, reader_call_t, dequeue.op);
  if (!status) {
    tr_tensor_t *work = &reader_call->reader->work;
    tr_tuple_unpack(reader_call->dequeue.taken, work);
    if (work->count != 1)
      status = tr_invalid("a reader needs one string at a time, not %s", TR_TENSOR_SHAPE_TEXT(work));
    if (status) tr_tensor_release(work);
  }
  if (status) {
    release_reader(reader_call, status);
  } else {
    go_on(reader_call);
  }
}

static void take_turn(tr_work_t *work) {
  reader_call_t *reader_call = TR_CONTAINER_OF(work, reader_call_t, work);
  tr_call_t *call = reader_call->op.call;
  const action_t *action = call->def->data;
  tr_status_t status = action->act(call, reader_call->reader);
  if (!status && action->needs_work && !tr_tensor_is_set(&call->outputs[0])) {
    tr_queue_dequeue(call, 1, TR_STRING, &reader_call->dequeue, on_dequeued);
  } else {
    release_reader(reader_call, status);
  }
}

static tr_attempt_result_t claim_turn(tr_waiting_op_t *op) {
  tr_io_reader_t *reader = (tr_io_reader_t *)op->waitable;
  if (reader->is_taken) return TR_BLOCKED;
  reader->is_taken = true;
  ((reader_call_t *)op)->reader = (tr_io_reader_t *)tr_retain(&reader->waitable.object);
  return tr_waiting_op_finish(op, TR_OK);
}

static void on_claimed(tr_waiting_op_t *op, tr_status_t status) {
  if (status) {
    op->call->done(op->call, status);
  } else {
    go_on((reader_call_t *)op);
  }
}

static void start_reader_call(tr_call_t *call) {
  static const tr_waiting_op_kind_t kind = {.attempt = claim_turn};
  reader_call_t *reader_call = call->scratch;
  *reader_call = (reader_call_t){.op = {.kind = &kind, .call = call, .wait_list = TR_CONSUMERS, .done = on_claimed},
                                 .work.run = take_turn};
  tr_status_t status = tr_call_find_resource(call, 0, &tr_reader_class, &reader_call->op.waitable);
  if (status) {
    call->done(call, status);
  } else {
    tr_waiting_op_submit(&reader_call->op);
  }
}

// Doubles the room for records, which starts at one.
static tr_status_t grow(tr_memory_t *memory, tr_tensor_t *records) {
  tr_tensor_t larger;
  TR_TRY(tr_tensor_create(memory, TR_STRING, TR_SHAPE(TR_MAX(2 * records->count, 2)), &larger));
  if (records->count) tr_elements_copy(TR_STRING, tr_tensor_data(&larger), tr_tensor_data(records), records->count);
  tr_tensor_release(records);
  *records = larger;
  return TR_OK;
}

// Gives records of one unit of work. Those before a damaged one are given too, and the next call meets the damage
// again.
static tr_status_t read_records(tr_call_t *call, tr_io_reader_t *reader) {
  bool is_batch = call->input_count > 2;
  int64_t wanted = 1;
  if (is_batch) TR_TRY(tr_read_int(&call->inputs[2], "num_records", &wanted));
  tr_files_t files = tr_files_of(call->context);
  TR_AUTO_TENSOR records = {0};
  int64_t count = 0;
  for (bool found = true; found && count < wanted && tr_tensor_is_set(&reader->work); count += found) {
    found = false;
    tr_status_t status = 2 * count == records.count ? grow(files.memory, &records) : TR_OK;
    if (!status) status = tr_reader_next(reader, &files, &records, 2 * count, &found);
    if (count == 0 || tr_status_code(status) != TR_DATA_LOSS) TR_TRY(status);
    tr_status_free(status);
  }
  for (int i = 0; i < 2 && (count || wanted <= 0); i++) {
    TR_TRY(tr_call_output(call, i, TR_STRING, is_batch ? TR_SHAPE(count) : TR_SCALAR));
    for (int64_t j = 0; j < count; j++) {
      tr_tensor_set_object(&call->outputs[i], j, tr_retain(tr_tensor_object(&records, 2 * j + i)));
    }
  }
  return TR_OK;
}

static tr_status_t reset(TR_UNUSED tr_call_t *call, tr_io_reader_t *reader) {
  tr_reader_reset(reader);
  return TR_OK;
}

static tr_status_t save_state(tr_call_t *call, tr_io_reader_t *reader) {
  TR_AUTO_BUF state = {0};
  TR_TRY(tr_reader_save(reader, &state));
  return tr_call_output_string(call, 0, &state);
}

static tr_status_t restore_state(tr_call_t *call, tr_io_reader_t *reader) {
  tr_str_t state;
  TR_TRY(tr_call_string_input(call, 1, "state", &state));
  return tr_reader_restore(reader, state);
}

#define NAMING "; container: string = ''; shared_name: string = ''"
#define FIXED_LAYOUT "; header_bytes: int = 0; record_bytes: int; footer_bytes: int = 0; hop_bytes: int = 0"
#define READER(kind)                                                                                  \
  &(const tr_reader_kind_t){kind}, .state_size = sizeof(reader_node_t), .create = create_reader_node, \
                                   .destroy = tr_resource_name_deinit, .compute = publish_reader
#define READER_CALL(act, needs_work) \
  &(const action_t){act, needs_work}, .start = start_reader_call, .scratch_size = sizeof(reader_call_t)
#define COUNTER(counts_records) &(const bool){counts_records}, .compute = count_progress

const tr_kernel_def_t tr_reader_kernels[] = {
    {"stateful IdentityReader() -> (reader_handle: ref string)" NAMING, READER(TR_IDENTITY_READER)},
    {"stateful IdentityReaderV2() -> (reader_handle: resource)" NAMING, READER(TR_IDENTITY_READER)},
    {"stateful WholeFileReader() -> (reader_handle: ref string)" NAMING, READER(TR_WHOLE_FILE_READER)},
    {"stateful WholeFileReaderV2() -> (reader_handle: resource)" NAMING, READER(TR_WHOLE_FILE_READER)},
    {"stateful TFRecordReader() -> (reader_handle: ref string); compression_type: string = ''" NAMING,
     READER(TR_TFRECORD_READER)},
    {"stateful TFRecordReaderV2() -> (reader_handle: resource); compression_type: string = ''" NAMING,
     READER(TR_TFRECORD_READER)},
    {"stateful TextLineReader() -> (reader_handle: ref string); skip_header_lines: int >= 0 = 0" NAMING,
     READER(TR_TEXT_LINE_READER)},
    {"stateful TextLineReaderV2() -> (reader_handle: resource); skip_header_lines: int >= 0 = 0" NAMING,
     READER(TR_TEXT_LINE_READER)},
    {"stateful FixedLengthRecordReader() -> (reader_handle: ref string)" FIXED_LAYOUT NAMING,
     READER(TR_FIXED_LENGTH_READER)},
    {"stateful FixedLengthRecordReaderV2() -> (reader_handle: resource); encoding: string = ''" FIXED_LAYOUT NAMING,
     READER(TR_FIXED_LENGTH_READER)},

    {"ReaderRead(reader_handle: ref string, queue_handle: ref string) -> (key: string, value: string)",
     READER_CALL(read_records, true)},
    {"stateful ReaderReadV2(reader_handle: resource, queue_handle: resource) -> (key: string, value: string)",
     READER_CALL(read_records, true)},
    {"ReaderReadUpTo(reader_handle: ref string, queue_handle: ref string, num_records: int64)"
     " -> (keys: string, values: string)",
     READER_CALL(read_records, true)},
    {"stateful ReaderReadUpToV2(reader_handle: resource, queue_handle: resource, num_records: int64)"
     " -> (keys: string, values: string)",
     READER_CALL(read_records, true)},
    {"ReaderReset(reader_handle: ref string) -> ()", READER_CALL(reset, false)},
    {"stateful ReaderResetV2(reader_handle: resource) -> ()", READER_CALL(reset, false)},
    {"ReaderSerializeState(reader_handle: ref string) -> (state: string)", READER_CALL(save_state, false)},
    {"stateful ReaderSerializeStateV2(reader_handle: resource) -> (state: string)", READER_CALL(save_state, false)},
    {"ReaderRestoreState(reader_handle: ref string, state: string) -> ()", READER_CALL(restore_state, false)},
    {"stateful ReaderRestoreStateV2(reader_handle: resource, state: string) -> ()", READER_CALL(restore_state, false)},
    {"ReaderNumRecordsProduced(reader_handle: ref string) -> (records_produced: int64)", COUNTER(true)},
    {"stateful ReaderNumRecordsProducedV2(reader_handle: resource) -> (records_produced: int64)", COUNTER(true)},
    {"ReaderNumWorkUnitsCompleted(reader_handle: ref string) -> (units_completed: int64)", COUNTER(false)},
    {"stateful ReaderNumWorkUnitsCompletedV2(reader_handle: resource) -> (units_completed: int64)", COUNTER(false)},
    {0},
};
