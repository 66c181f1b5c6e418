#include "services/eager/call.h"

#include "graph/cluster_def.h"
#include "proto/canonical.h"
#include "tensor/proto.h"

typedef Tensorflow__Eager__RemoteTensorHandle handle_t;

typedef struct {
  tr_eager_call_t *call;
  int32_t arg;
  int32_t capacity;
} reader_t;

// Returns the new operand's index. Its value is empty, and tr_eager_call_deinit releases it.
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
  return tr_cluster_find_name(call->view->cluster, tr_str(device));
}

static void describe_value(tr_eager_call_t *call, int32_t index) {
  const tr_tensor_t *value = &call->values[index];
  const tr_handle_t *resource =
      value->dtype == TR_RESOURCE && value->count ? (const tr_handle_t *)tr_tensor_object(value, 0) : NULL;
  int32_t home = resource && !resource->binding ? find_task(call, resource->device) : -1;
  tr_operand_t *operand = &call->operands[index];
  *operand = (tr_operand_t){operand->arg, home < 0 ? call->view->own_task : home, value->dtype, .is_here = true};
}

static tr_status_t read_tensor(reader_t *reader, const Tensorflow__TensorProto *proto) {
  tr_eager_call_t *call = reader->call;
  TR_REQUIRE(proto, "it is empty");
  int32_t index = add_operand(reader);
  TR_TRY(tr_tensor_from_proto(call->context->options->device->memory, proto, &call->values[index]));
  describe_value(call, index);
  return TR_OK;
}

static tr_status_t read_handle(reader_t *reader, const handle_t *handle, bool may_be_packed);

// The last operand is a packed handle. Replaces it with an operand for each member.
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

// This task has a handle's tensor if the tensor was made here or has been copied here.
static tr_status_t read_handle(reader_t *reader, const handle_t *handle, bool may_be_packed) {
  tr_eager_call_t *call = reader->call;
  int32_t own = call->view->own_task;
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

static tr_status_t read_inputs(tr_eager_call_t *call) {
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

static tr_status_t check_device(const tr_eager_call_t *call) {
  const tr_task_t *own = tr_context_view_own_task(call->view);
  const char *device = call->operation->device;
  if (strcmp(device, own->device) == 0) return TR_OK;
  tr_device_spec_t spec;
  TR_TRY(tr_device_spec_parse(device, &spec));
  TR_REQUIRE(tr_device_spec_matches_task(&spec, own) &&
                 (call->view->config->allow_soft_placement || tr_device_spec_matches_cpu(&spec)),
             "'%s' is to run on the unknown device '%s', but this task has only %s", call->operation->name, device,
             own->device);
  return TR_OK;
}

static tr_status_t write_key(tr_eager_call_t *call, tr_buf_t *key) {
  const uint64_t head[] = {
      call->serial, (uint64_t)call->operand_count << 2 | call->is_component << 1 | tr_eager_call_returns_values(call)};
  tr_buf_append(key, head, sizeof head);
  tr_buf_append(key, call->operands, (size_t)call->operand_count * sizeof(tr_operand_t));
  tr_message_pack_canonical(&call->callee, key);
  TR_TRY(tr_buf_status(key));
  call->key = (tr_str_t){tr_arena_copy(call->arena, key->data, key->size), key->size};
  return TR_OK;
}

static void describe_callee(tr_eager_call_t *call) {
  const Tensorflow__Eager__Operation *operation = call->operation;
  Tensorflow__NameAttrList *callee = &call->callee;
  tensorflow__name_attr_list__init(callee);
  callee->name = operation->name;
  callee->attr = TR_ARENA_NEW(call->arena, Tensorflow__NameAttrList__AttrEntry *, operation->n_attrs);
  for (size_t i = 0; i < operation->n_attrs; i++) {
    callee->attr[callee->n_attr++] = tr_message_new(&tensorflow__name_attr_list__attr_entry__descriptor, call->arena);
    callee->attr[i]->key = operation->attrs[i]->key;
    callee->attr[i]->value = operation->attrs[i]->value;
  }
}

typedef struct {
  tr_eager_call_t *call;
  tr_buf_t key;  // It lies outside the guard, so that it is freed even if the arena runs out of memory.
} resolver_t;

static tr_status_t resolve(void *closure) {
  resolver_t *resolver = closure;
  tr_eager_call_t *call = resolver->call;
  Tensorflow__Eager__Operation *operation = call->operation;
  describe_callee(call);
  TR_TRY(check_device(call));
  call->serial = tr_definitions_find_serial(&call->context->definitions, operation->name);
  const tr_op_t *op = call->serial ? NULL : tr_ops_find(call->context->options->ops, operation->name);
  if (!call->serial && (operation->is_function || call->is_component)) {
    // ClusterCoordinator concludes from these words that the task has restarted.
    return tr_error(TR_NOT_FOUND,
                    "'%s' is neither a type of a primitive operation nor a name of a function registered on %s",
                    operation->name, tr_context_view_own_task(call->view)->name);
  }
  if (!call->serial && !op) return tr_error(TR_NOT_FOUND, "Op type not registered '%s' in Tryst", operation->name);
  TR_TRY(read_inputs(call));
  call->is_transfer = op && *op->name == '_' && (op->role == TR_ROLE_SEND || op->role == TR_ROLE_RECV);
  return call->is_transfer ? TR_OK : write_key(call, &resolver->key);
}

tr_status_t tr_eager_call_resolve(tr_eager_call_t *call) {
  call->view = tr_eager_context_view(call->context);
  resolver_t resolver = {.call = call};
  tr_status_t status = tr_arena_guard(call->arena, resolve, &resolver);
  tr_buf_deinit(&resolver.key);
  return status;
}

void tr_eager_call_deinit(tr_eager_call_t *call) {
  for (int32_t i = 0; i < call->operand_count; i++) tr_tensor_release(&call->values[i]);
  tr_context_view_release(&call->view);
}

tr_unary_t tr_eager_call_rpc(const tr_eager_call_t *call, int32_t task, const char *method,
                             void (*done)(tr_unary_t *rpc, tr_status_t status, tr_reader_t response)) {
  const tr_task_t *target = tr_context_view_task(call->view, task);
  return (tr_unary_t){
      .address = target->address, .task = target->name, .method = method, .cancel = call->cancel, .done = done};
}

tr_async_client_t *tr_eager_call_rpc_client(const tr_eager_call_t *call) {
  return tr_links_async_client(call->context->options->links);
}
