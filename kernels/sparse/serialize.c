// Sparse tensors to and from triples of variants, or of strings that each hold a TensorProto.
#include "kernels/sparse/family.h"
#include "kernels/sparse/stack.h"
#include "tensor/proto.h"

static tr_status_t encode_part(const tr_tensor_t *part, tr_tensor_t *strings, int64_t index) {
  TR_AUTO_ARENA arena = {0};
  TR_AUTO_BUF bytes = {0};
  Tensorflow__TensorProto *proto = NULL;
  TR_TRY(tr_tensor_to_proto(part, &arena, &proto));
  tr_message_pack(proto, &bytes);
  TR_TRY(tr_buf_status(&bytes));
  return tr_tensor_set_string(strings, index, tr_buf_str(&bytes));
}

static tr_status_t decode_part(const tr_call_t *call, tr_str_t bytes, tr_tensor_t *boxes, int64_t index) {
  TR_AUTO_ARENA arena = {0};
  Tensorflow__TensorProto *proto = NULL;
  tr_tensor_t part;
  TR_TRY(tr_message_unpack(&tensorflow__tensor_proto__descriptor, bytes, &arena, &proto));
  TR_TRY(tr_tensor_from_proto(tr_call_memory(call), proto, &part));
  return tr_box_part(&part, boxes, index);
}

static tr_status_t create_serialize(const tr_setup_t *setup, void *dtype) {
  *(tr_dtype_t *)dtype = tr_attr_dtype(setup->node, "out_type");
  return TR_OK;
}

static tr_status_t output_boxes(tr_call_t *call, tr_tensor_t *boxes) {
  if (*(tr_dtype_t *)call->state == TR_VARIANT) {
    tr_tensor_move(boxes, &call->outputs[0]);
    return TR_OK;
  }
  TR_TRY(tr_call_output(call, 0, TR_STRING, tr_tensor_shape(boxes)));
  for (int64_t i = 0; i < boxes->count; i++) TR_TRY(encode_part(tr_boxed_part(boxes, i), &call->outputs[0], i));
  return TR_OK;
}

static tr_status_t serialize(tr_call_t *call) {
  TR_AUTO_TENSOR boxes = {0};
  TR_TRY(tr_sparse_box(call, &boxes));
  return output_boxes(call, &boxes);
}

static tr_status_t serialize_many(tr_call_t *call) {
  TR_AUTO_TENSOR boxes = {0};
  TR_TRY(tr_sparse_unstack(call, &boxes));
  return output_boxes(call, &boxes);
}

static tr_status_t create_deserialize(const tr_setup_t *setup, void *dtype) {
  *(tr_dtype_t *)dtype = tr_attr_dtype(setup->node, "dtype");
  return TR_OK;
}

static tr_status_t deserialize(tr_call_t *call) {
  const tr_tensor_t *input = &call->inputs[0];
  tr_dtype_t dtype = *(tr_dtype_t *)call->state;
  if (input->dtype == TR_VARIANT) return tr_sparse_stack(call, input, dtype);
  TR_AUTO_TENSOR boxes = {0};
  TR_TRY(tr_tensor_create(tr_call_memory(call), TR_VARIANT, tr_tensor_shape(input), &boxes));
  for (int64_t i = 0; i < input->count; i++) {
    tr_status_t status = decode_part(call, tr_tensor_string(input, i), &boxes, i);
    if (status) return tr_status_annotate(status, "parsing element %" PRId64 " of serialized_sparse", i);
  }
  return tr_sparse_stack(call, &boxes, dtype);
}

#define SERIALIZE                                                                                              \
  "(sparse_indices: int64, sparse_values: T, sparse_shape: int64) -> (serialized_sparse: out_type); T: type; " \
  "out_type: {string, variant} = string",                                                                      \
      .state_size = sizeof(tr_dtype_t), .create = create_serialize
#define DESERIALIZE " -> (sparse_indices: int64, sparse_values: dtype, sparse_shape: int64); dtype: type"
#define DESERIALIZING \
  .state_size = sizeof(tr_dtype_t), .create = create_deserialize, .compute = deserialize, .work = tr_sparse_stack_work

const tr_kernel_def_t tr_sparse_serialize_kernels[] = {
    {"SerializeSparse" SERIALIZE, .compute = serialize},
    {"SerializeManySparse" SERIALIZE, .compute = serialize_many, .work = tr_sparse_unstack_work},
    {"DeserializeSparse(serialized_sparse: Tserialized)" DESERIALIZE "; Tserialized: {string, variant} = string",
     DESERIALIZING},
    {"DeserializeManySparse(serialized_sparse: string)" DESERIALIZE, DESERIALIZING},
    {0},
};
