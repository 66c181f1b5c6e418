// The ops of tf.compat.v1.summary, which return their summaries for the client to write.
#include "base/alloc.h"
#include "kernels/common/arguments.h"
#include "kernels/common/string_output.h"
#include "kernels/summary/family.h"
#include "kernels/summary/summaries.h"
#include "proto/summary.pb-c.h"
#include "tensor/proto.h"

typedef struct {
  tr_status_t (*summarize)(const tr_call_t *call, tr_buf_t *summary);
} maker_t;

typedef struct {
  char *node_name;
  int64_t max_count;
  tr_tensor_t sample_rate;
  tr_tensor_t bad_color;
} settings_t;

static tr_status_t create_settings(const tr_setup_t *setup, void *state) {
  settings_t *settings = state;
  const tr_node_t *node = setup->node;
  settings->node_name = tr_strdup(node->name);
  if (!settings->node_name) return tr_out_of_memory();
  if (tr_op_find_attr(node->op, "max_outputs")) settings->max_count = tr_attr_int(node, "max_outputs");
  if (tr_op_find_attr(node->op, "sample_rate")) {
    settings->sample_rate = tr_tensor_scalar(TR_FLOAT, &(float){tr_attr_float(node, "sample_rate")});
  }
  if (!tr_node_is(node, "ImageSummary")) return TR_OK;
  settings->max_count = tr_attr_int(node, "max_images");
  const tr_attr_t *color = tr_node_optional_attr(node, "bad_color", TR_ATTR_KIND(TENSOR));
  if (color) return tr_tensor_from_proto(setup->device->memory, color->tensor, &settings->bad_color);
  TR_TRY(tr_tensor_create(NULL, TR_UINT8, TR_SHAPE(4), &settings->bad_color));
  memcpy(tr_tensor_data(&settings->bad_color), (uint8_t[]){255, 0, 0, 255}, 4);
  return TR_OK;
}

static void destroy_settings(void *state) {
  tr_free(((settings_t *)state)->node_name);
  tr_tensor_release(&((settings_t *)state)->bad_color);
}

static tr_status_t make_summary(tr_call_t *call) {
  TR_AUTO_BUF summary = {0};
  TR_TRY(((const maker_t *)call->def->data)->summarize(call, &summary));
  return tr_call_output_string(call, 0, &summary);
}

static tr_status_t scalars(const tr_call_t *call, tr_buf_t *summary) {
  const tr_tensor_t *tags = &call->inputs[0];
  TR_TRY(tr_check_shape(&call->inputs[1], "values", tr_tensor_shape(tags)));
  for (int64_t i = 0; i < tags->count; i++) {
    TR_TRY(tr_summarize_scalar(tr_tensor_string(tags, i), (float)tr_tensor_real(&call->inputs[1], i), summary));
  }
  return TR_OK;
}

static tr_status_t histogram(const tr_call_t *call, tr_buf_t *summary) {
  tr_str_t tag;
  TR_TRY(tr_call_string_input(call, 0, "tag", &tag));
  return tr_summarize_histogram(call, tag, &call->inputs[1], summary);
}

static tr_status_t untagged_tensor(const tr_call_t *call, tr_buf_t *summary) {
  const settings_t *settings = call->state;
  return tr_summarize_tensor(tr_str(""), tr_str(settings->node_name), &call->inputs[0], (tr_str_t){0}, summary);
}

static tr_status_t tensor(const tr_call_t *call, tr_buf_t *summary) {
  tr_str_t tag;
  TR_TRY(tr_call_string_input(call, 0, "tag", &tag));
  tr_str_t metadata;
  TR_TRY(tr_call_string_input(call, 2, "serialized_summary_metadata", &metadata));
  return tr_summarize_tensor(tag, tr_str(""), &call->inputs[1], metadata, summary);
}

static tr_status_t images(const tr_call_t *call, tr_buf_t *summary) {
  const settings_t *settings = call->state;
  tr_str_t tag;
  TR_TRY(tr_call_string_input(call, 0, "tag", &tag));
  return tr_summarize_images(call, tag, &call->inputs[1], settings->max_count, &settings->bad_color, summary);
}

static tr_status_t sounds(const tr_call_t *call, tr_buf_t *summary) {
  const settings_t *settings = call->state;
  tr_str_t tag;
  TR_TRY(tr_call_string_input(call, 0, "tag", &tag));
  const tr_tensor_t *rate = call->input_count > 2 ? &call->inputs[2] : &settings->sample_rate;
  return tr_summarize_sounds(tag, &call->inputs[1], settings->max_count, rate, summary);
}

typedef struct {
  const tr_call_t *call;
  tr_buf_t *summary;
  tr_arena_t *arena;
  tr_index_t tags;
} merge_t;

static tr_status_t merge_one(merge_t *job, tr_str_t bytes) {
  Tensorflow__Summary *summary;
  TR_TRY(tr_message_unpack(&tensorflow__summary__descriptor, bytes, job->arena, &summary));
  for (size_t i = 0; i < summary->n_value; i++) {
    tr_str_t tag = tr_str_of_bytes(summary->value[i]->tag);
    TR_REQUIRE(!tag.size || tr_index_get(&job->tags, tag) < 0, "Duplicate tag %.*s found in summary inputs",
               TR_STR_ARGS(tag));
    tr_index_add(&job->tags, job->arena, tag, 0);
  }
  tr_buf_append(job->summary, bytes.data, bytes.size);
  return tr_memory_check_room(tr_call_memory(job->call), job->summary->size);
}

static tr_status_t merge_all(void *context) {
  merge_t *job = context;
  for (int i = 0; i < job->call->input_count; i++) {
    const tr_tensor_t *input = &job->call->inputs[i];
    for (int64_t j = 0; j < input->count; j++) TR_TRY(merge_one(job, tr_tensor_string(input, j)));
  }
  return TR_OK;
}

static tr_status_t merge(const tr_call_t *call, tr_buf_t *summary) {
  TR_AUTO_ARENA arena = {0};
  return tr_arena_guard(&arena, merge_all, &(merge_t){.call = call, .summary = summary, .arena = &arena});
}

#define SUMMARY(summarize)                                                                  \
  &(const maker_t){summarize}, .state_size = sizeof(settings_t), .create = create_settings, \
                               .destroy = destroy_settings, .compute = make_summary, .work = tr_string_work

const tr_kernel_def_t tr_summary_kernels[] = {
    {"ScalarSummary(tags: string, values: T) -> (summary: string); T: {reals}", SUMMARY(scalars)},
    {"HistogramSummary(tag: string, values: T) -> (summary: string); T: {reals} = float", SUMMARY(histogram)},
    {"TensorSummary(tensor: T) -> (summary: string); T: type; description: string = ''; labels: list(string) = []"
     "; display_name: string = ''",
     SUMMARY(untagged_tensor)},
    {"TensorSummaryV2(tag: string, tensor: T, serialized_summary_metadata: string) -> (summary: string); T: type",
     SUMMARY(tensor)},
    {"ImageSummary(tag: string, tensor: T) -> (summary: string); max_images: int >= 1 = 3"
     "; T: {uint8, float, half, double} = float",
     SUMMARY(images)},
    {"AudioSummary(tag: string, tensor: float) -> (summary: string); sample_rate: float; max_outputs: int >= 1 = 3",
     SUMMARY(sounds)},
    {"AudioSummaryV2(tag: string, tensor: float, sample_rate: float) -> (summary: string); max_outputs: int >= 1 = 3",
     SUMMARY(sounds)},
    {"MergeSummary(inputs: N*string) -> (summary: string); N: int >= 1", SUMMARY(merge)},
    {0},
};
