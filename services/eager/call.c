// Finds the inputs of an operation: tensors in the request, handles here and elsewhere, and packed ones.
#include "graph/cluster_def.h"
#include "services/eager/operation.h"
#include "tensor/proto.h"

typedef Tensorflow__Eager__RemoteTensorHandle handle_t;

typedef struct {
  tr_eager_call_t *call;
  int32_t arg;
  int32_t capacity;
} reader_t;

// The value is empty, and is released with the call.
static int32_t add_operand(reader_t *reader) {
  tr_eager_call_t *call = reader->call;
  if (call->operand_count == reader->capacity) {
    call->operands =
        tr_arena_grow(call->arena, call->operands, call->operand_count, &reader->capacity, sizeof(tr_operand_t));
    call->values =
        tr_arena_grow(call->arena, call->values, call->operand_count, &reader->capacity, sizeof(tr_tensor_t));
  }
  call->operands[call->operand_count] = (tr_operand_t){.arg = reader->arg};
  call->values[call->operand_count] = (tr_tensor_t){0};
  return call->operand_count++;
}

static int32_t find_task(const tr_eager_call_t *call, const char *device) {
  return tr_cluster_find_name(&call->view->session->cluster, tr_str(device));
}

static void describe_value(tr_eager_call_t *call, int32_t index) {
  const tr_tensor_t *value = &call->values[index];
  const tr_worker_session_t *session = call->view->session;
  const tr_handle_t *resource =
      value->dtype == TR_RESOURCE && value->count ? (const tr_handle_t *)tr_tensor_object(value, 0) : NULL;
  int32_t home = resource && !resource->binding ? find_task(call, resource->device) : -1;
  tr_operand_t *operand = &call->operands[index];
  *operand = (tr_operand_t){operand->arg, home < 0 ? session->task : home, value->dtype, .is_here = true};
}

static tr_status_t read_tensor(reader_t *reader, const Tensorflow__TensorProto *proto) {
  tr_eager_call_t *call = reader->call;
  TR_REQUIRE(proto, "it is empty");
  int32_t index = add_operand(reader);
  TR_TRY(tr_tensor_from_proto(call->context->eager->options.device->memory, proto, &call->values[index]));
  describe_value(call, index);
  return TR_OK;
}

static tr_status_t read_handle(reader_t *reader, const handle_t *handle, bool may_be_packed);

// The members take the place of the last operand, which has their bytes.
static tr_status_t unpack(reader_t *reader) {
  tr_eager_call_t *call = reader->call;
  tr_tensor_t *bytes = &call->values[--call->operand_count];
  Tensorflow__Eager__SendPackedHandleOp *packed;
  tr_status_t status = tr_message_unpack(&tensorflow__eager__send_packed_handle_op__descriptor,
                                         (tr_str_t){tr_tensor_data(bytes), (size_t)bytes->count}, call->arena, &packed);
  tr_tensor_release(bytes);
  TR_TRY(status);
  for (size_t i = 0; i < packed->n_handles; i++) {
    const Tensorflow__Eager__SendPackedHandleOp__Handle *member = packed->handles[i];
    if (member->item_case == TENSORFLOW__EAGER__SEND_PACKED_HANDLE_OP__HANDLE__ITEM_REMOTE_HANDLE) {
      TR_TRY(read_handle(reader, member->remote_handle, false));
    } else {
      TR_TRY(read_tensor(reader, member->item_case ? member->local_handle->tensor : NULL));
    }
  }
  return TR_OK;
}

// A handle is this task's if it was made here, or has been copied here.
static tr_status_t read_handle(reader_t *reader, const handle_t *handle, bool may_be_packed) {
  tr_eager_call_t *call = reader->call;
  int32_t own = call->view->session->task;
  const char *device = *handle->op_device ? handle->op_device : handle->device;
  int32_t task = !*device || find_task(call, handle->device) == own ? own : find_task(call, device);
  TR_REQUIRE(task >= 0, "it is on the unknown device '%s'", device);
  tr_handle_id_t id = {handle->op_id, handle->output_num};
  int32_t index = add_operand(reader);
  if (task != own) {
    TR_REQUIRE(tr_dtype_in(handle->dtype, TR_ALL_DTYPES), "it has the invalid dtype %d", handle->dtype);
    call->operands[index].task = task;
    call->operands[index].dtype = (uint16_t)handle->dtype;
    TR_TRY(tr_tensor_create(NULL, TR_INT64, TR_SHAPE(2), &call->values[index]));
    memcpy(tr_tensor_data(&call->values[index]), &id, sizeof id);
    return TR_OK;
  }
  bool is_packed = false;
  TR_TRY(tr_handles_read(call->context->handles, id, may_be_packed ? &is_packed : NULL, &call->values[index]));
  if (is_packed) return unpack(reader);
  describe_value(call, index);
  return TR_OK;
}

tr_status_t tr_eager_call_read_inputs(tr_eager_call_t *call) {
  const Tensorflow__Eager__Operation *operation = call->operation;
  TR_REQUIRE(operation->n_op_inputs <= TR_MAX_NODES, "'%s' has more than the limit of %d inputs", operation->name,
             TR_MAX_NODES);
  for (reader_t reader = {.call = call}; (size_t)reader.arg < operation->n_op_inputs; reader.arg++) {
    const Tensorflow__Eager__Operation__Input *input = operation->op_inputs[reader.arg];
    bool is_handle = input->item_case == TENSORFLOW__EAGER__OPERATION__INPUT__ITEM_REMOTE_HANDLE;
    tr_status_t status = is_handle ? read_handle(&reader, input->remote_handle, true)
                                   : read_tensor(&reader, input->item_case ? input->tensor : NULL);
    if (status) return tr_status_annotate(status, "input %d of '%s'", reader.arg, operation->name);
  }
  return TR_OK;
}
