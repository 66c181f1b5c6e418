// The ops of tf.summary, which write event files on the task that runs them.
#include "base/alloc.h"
#include "base/clock.h"
#include "kernels/common/arguments.h"
#include "kernels/common/files.h"
#include "kernels/common/named_resource.h"
#include "kernels/common/string_output.h"
#include "kernels/summary/event_log.h"
#include "kernels/summary/family.h"
#include "kernels/summary/summaries.h"
#include "proto/summary.pb-c.h"

typedef struct {
  tr_object_t object;
  tr_event_log_t *log;
} writer_t;

static void destroy_writer(tr_object_t *object) {
  tr_event_log_close(((writer_t *)object)->log);
  tr_free(object);
}

static const tr_class_t writer_class = {"summary writer", destroy_writer};

static tr_status_t write_record(const tr_call_t *call, writer_t *writer, tr_str_t event) {
  tr_files_t files = tr_files_of(call->context);
  return tr_event_log_append(&files, writer->log, event);
}

static tr_status_t pack_event(Tensorflow__Event *event, tr_buf_t *out_bytes) {
  event->wall_time = (double)tr_wall_time() / TR_SECOND;
  tr_message_pack(event, out_bytes);
  return tr_buf_status(out_bytes);
}

static tr_status_t create_handle(const tr_setup_t *setup, void *name) {
  return tr_resource_name_init(setup, &writer_class, TR_NAMED_AFTER_NODE, name);
}

static tr_status_t give_handle(tr_call_t *call) {
  return tr_resource_name_handle(call, call->state, &call->outputs[0]);
}

static tr_status_t open_writer(tr_call_t *call) {
  TR_AUTO_RESOURCE tr_object_t *existing = NULL;
  TR_TRY(tr_resources_try_find(call->context->resources, &call->inputs[0], &writer_class, &existing));
  if (existing) return TR_OK;
  tr_event_log_options_t options = {call->context->device, .device_name = call->context->device_name};
  int64_t milliseconds;
  TR_TRY(tr_call_string_input(call, 1, "logdir", &options.folder));
  TR_TRY(tr_read_int(&call->inputs[3], "flush_millis", &milliseconds));
  TR_TRY(tr_call_string_input(call, 4, "filename_suffix", &options.suffix));
  options.max_delay = milliseconds * TR_MILLISECOND;
  Tensorflow__Event event = TENSORFLOW__EVENT__INIT;
  event.file_version = tr_bytes_of_str(tr_str("brain.Event:2"));
  TR_AUTO_BUF first_event = {0};
  TR_TRY(pack_event(&event, &first_event));
  options.first_event = tr_buf_str(&first_event);
  TR_AUTO_RESOURCE writer_t *writer = TR_NEW(writer_t);
  if (!writer) return tr_out_of_memory();
  tr_object_init(&writer->object, &writer_class);
  tr_files_t files = tr_files_of(call->context);
  TR_TRY(tr_event_log_open(&files, &options, &writer->log));
  return tr_resources_install(call->context->resources, &call->inputs[0], tr_retain(&writer->object), &existing);
}

static tr_status_t flush_writer(tr_call_t *call) {
  TR_AUTO_RESOURCE writer_t *writer = NULL;
  TR_TRY(tr_call_find_resource(call, 0, &writer_class, &writer));
  tr_files_t files = tr_files_of(call->context);
  return tr_event_log_flush(&files, writer->log);
}

static tr_status_t close_writer(tr_call_t *call) {
  TR_TRY(flush_writer(call));
  return tr_resources_remove(call->context->resources, &call->inputs[0]);
}

static tr_status_t import_event(tr_call_t *call) {
  TR_AUTO_RESOURCE writer_t *writer = NULL;
  TR_TRY(tr_call_find_resource(call, 0, &writer_class, &writer));
  tr_str_t bytes;
  TR_TRY(tr_call_string_input(call, 1, "event", &bytes));
  TR_AUTO_ARENA arena = {0};
  Tensorflow__Event *event;
  TR_TRY(tr_message_unpack(&tensorflow__event__descriptor, bytes, &arena, &event));
  return write_record(call, writer, bytes);
}

typedef struct {
  tr_status_t (*encode)(const tr_call_t *call, tr_str_t text, tr_buf_t *out);
  int text_input;  // Of the tag or the graph; 0 for none.
  bool is_graph;
} content_t;

static tr_status_t write_content(tr_call_t *call) {
  const content_t *content = call->def->data;
  TR_AUTO_RESOURCE writer_t *writer = NULL;
  TR_TRY(tr_call_find_resource(call, 0, &writer_class, &writer));
  Tensorflow__Event event = TENSORFLOW__EVENT__INIT;
  TR_TRY(tr_read_int(&call->inputs[1], "step", &event.step));
  tr_str_t text = {0};
  if (content->text_input)
    TR_TRY(tr_call_string_input(call, content->text_input, content->is_graph ? "tensor" : "tag", &text));
  TR_AUTO_BUF bytes = {0};
  TR_TRY(content->encode(call, text, &bytes));
  *(content->is_graph ? &event.graph_def : &event.summary) = tr_bytes_of_str(tr_buf_str(&bytes));
  TR_AUTO_BUF packed = {0};
  TR_TRY(pack_event(&event, &packed));
  return write_record(call, writer, tr_buf_str(&packed));
}

static tr_status_t encode_tensor(const tr_call_t *call, tr_str_t tag, tr_buf_t *out) {
  tr_str_t metadata;
  TR_TRY(tr_call_string_input(call, 4, "summary_metadata", &metadata));
  return tr_summarize_tensor(tag, tr_str(""), &call->inputs[2], metadata.size ? metadata : (tr_str_t){0}, out);
}

static tr_status_t encode_scalar(const tr_call_t *call, tr_str_t tag, tr_buf_t *out) {
  TR_REQUIRE(call->inputs[3].count == 1, "value must be one number");
  return tr_summarize_scalar(tag, (float)tr_tensor_real(&call->inputs[3], 0), out);
}

static tr_status_t encode_histogram(const tr_call_t *call, tr_str_t tag, tr_buf_t *out) {
  return tr_summarize_histogram(call, tag, &call->inputs[3], out);
}

static tr_status_t create_max_count(const tr_setup_t *setup, void *max_count) {
  bool is_image = tr_node_is(setup->node, "WriteImageSummary");
  *(int64_t *)max_count = tr_attr_int(setup->node, is_image ? "max_images" : "max_outputs");
  return TR_OK;
}

static tr_status_t encode_images(const tr_call_t *call, tr_str_t tag, tr_buf_t *out) {
  return tr_summarize_images(call, tag, &call->inputs[3], *(int64_t *)call->state, &call->inputs[4], out);
}

static tr_status_t encode_sounds(const tr_call_t *call, tr_str_t tag, tr_buf_t *out) {
  return tr_summarize_sounds(tag, &call->inputs[3], *(int64_t *)call->state, &call->inputs[4], out);
}

static tr_status_t append_checked(const ProtobufCMessageDescriptor *descriptor, tr_str_t bytes, tr_buf_t *out) {
  TR_AUTO_ARENA arena = {0};
  void *message;
  TR_TRY(tr_message_unpack(descriptor, bytes, &arena, &message));
  tr_buf_append(out, bytes.data, bytes.size);
  return tr_buf_status(out);
}

static tr_status_t encode_graph(TR_UNUSED const tr_call_t *call, tr_str_t graph, tr_buf_t *out) {
  return append_checked(&tensorflow__graph_def__descriptor, graph, out);
}

static tr_status_t encode_summaries(const tr_call_t *call, TR_UNUSED tr_str_t text, tr_buf_t *out) {
  for (int64_t i = 0; i < call->inputs[2].count; i++) {
    TR_TRY(append_checked(&tensorflow__summary__descriptor, tr_tensor_string(&call->inputs[2], i), out));
    TR_TRY(tr_memory_check_room(tr_call_memory(call), out->size));
  }
  return TR_OK;
}

#define WRITES(...) &(const content_t){__VA_ARGS__}, .flags = TR_KERNEL_BLOCKING, .compute = write_content
#define MAX_COUNT .state_size = sizeof(int64_t), .create = create_max_count

const tr_kernel_def_t tr_event_file_kernels[] = {
    {"stateful SummaryWriter() -> (writer: resource); shared_name: string = ''; container: string = ''",
     .state_size = sizeof(tr_resource_name_t), .create = create_handle, .destroy = tr_resource_name_deinit,
     .compute = give_handle},
    {"stateful CreateSummaryFileWriter(writer: resource, logdir: string, max_queue: int32, flush_millis: int32"
     ", filename_suffix: string) -> ()",
     .flags = TR_KERNEL_BLOCKING, .compute = open_writer},
    {"stateful FlushSummaryWriter(writer: resource) -> ()", .flags = TR_KERNEL_BLOCKING, .compute = flush_writer},
    {"stateful CloseSummaryWriter(writer: resource) -> ()", .flags = TR_KERNEL_BLOCKING, .compute = close_writer},
    {"stateful ImportEvent(writer: resource, event: string) -> ()", .flags = TR_KERNEL_BLOCKING,
     .compute = import_event},
    {"stateful WriteSummary(writer: resource, step: int64, tensor: T, tag: string, summary_metadata: string) -> ()"
     "; T: type",
     WRITES(encode_tensor, .text_input = 3)},
    {"stateful WriteScalarSummary(writer: resource, step: int64, tag: string, value: T) -> (); T: {reals}",
     WRITES(encode_scalar, .text_input = 2)},
    {"stateful WriteHistogramSummary(writer: resource, step: int64, tag: string, values: T) -> ()"
     "; T: {reals, bool} = float",
     WRITES(encode_histogram, .text_input = 2)},
    {"stateful WriteImageSummary(writer: resource, step: int64, tag: string, tensor: T, bad_color: uint8) -> ()"
     "; max_images: int >= 1 = 3; T: {uint8, double, float, half} = float",
     WRITES(encode_images, .text_input = 2), MAX_COUNT},
    {"stateful WriteAudioSummary(writer: resource, step: int64, tag: string, tensor: float, sample_rate: float) -> ()"
     "; max_outputs: int >= 1 = 3",
     WRITES(encode_sounds, .text_input = 2), MAX_COUNT},
    {"stateful WriteRawProtoSummary(writer: resource, step: int64, tensor: string) -> ()",
     WRITES(.encode = encode_summaries)},
    {"stateful WriteGraphSummary(writer: resource, step: int64, tensor: string) -> ()",
     WRITES(encode_graph, .text_input = 2, .is_graph = true)},
    {0},
};
