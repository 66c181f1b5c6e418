#include "kernels/common/named_resource.h"

tr_status_t tr_handle_to_strings(const tr_tensor_t *handle, tr_tensor_t *out_strings) {
  TR_REQUIRE(handle->count > 0 && tr_tensor_object(handle, 0), "the resource handle is empty");
  const tr_handle_t *names = (const tr_handle_t *)tr_tensor_object(handle, 0);
  TR_TRY(tr_tensor_create(NULL, TR_STRING, TR_SHAPE(2), out_strings));
  TR_TRY(tr_tensor_set_string(out_strings, 0, tr_str(names->container)));
  return tr_tensor_set_string(out_strings, 1, tr_str(names->name));
}

tr_status_t tr_handle_to_reference(const tr_tensor_t *handle, tr_tensor_t *out_reference) {
  TR_AUTO_TENSOR strings = {0};
  TR_TRY(tr_handle_to_strings(handle, &strings));
  TR_AUTO_RESOURCE tr_variable_t *variable = tr_variable_create(tr_handle_name(handle));
  if (!variable) return tr_out_of_memory();
  tr_tensor_move(&strings, &variable->value);
  *out_reference = tr_variable_reference((tr_variable_t *)tr_retain(&variable->object), TR_STRING);
  return TR_OK;
}

bool tr_node_names_no_resource(const tr_node_t *node) {
  if (!tr_op_find_attr(node->op, "shared_name")) return true;
  bool gives_handle = node->output_count && node->output_types[0] == TR_RESOURCE;
  return gives_handle && tr_node_wants_new_resource(node);
}

tr_status_t tr_resource_name_init(const tr_setup_t *setup, const tr_class_t *type, tr_default_name_t default_name,
                                  tr_resource_name_t *out_name) {
  const tr_node_t *node = setup->node;
  out_name->type = type;
  if (tr_node_names_no_resource(node)) return TR_OK;
  bool gives_reference = node->op->outputs.count && node->op->outputs.items[0].is_ref;
  tr_str_t name = tr_attr_string(node, "shared_name");
  if (!name.size && default_name == TR_NAMED_AFTER_NODE) name = tr_str(node->name);
  TR_TRY(tr_resources_make_handle(setup->resources, tr_attr_string(node, "container"), name, type, &out_name->handle));
  return gives_reference ? tr_handle_to_reference(&out_name->handle, &out_name->reference) : TR_OK;
}

void tr_resource_name_deinit(void *name) {
  tr_tensor_release(&((tr_resource_name_t *)name)->handle);
  tr_tensor_release(&((tr_resource_name_t *)name)->reference);
}

tr_status_t tr_resource_name_handle(const tr_call_t *call, const tr_resource_name_t *name, tr_tensor_t *out_handle) {
  if (!tr_tensor_is_set(&name->handle)) {
    return tr_resources_make_handle(call->context->resources, tr_str(""), tr_str(""), name->type, out_handle);
  }
  tr_tensor_share(&name->handle, out_handle);
  return TR_OK;
}

static tr_status_t find_or_make(const tr_call_t *call, const tr_tensor_t *handle, const tr_class_t *type,
                                tr_resource_maker_fn *make, void *out_resource) {
  tr_object_t *resource;
  TR_TRY(tr_resources_try_find(call->context->resources, handle, type, &resource));
  if (!resource) {
    tr_object_t *fresh = NULL;
    tr_status_t status = make(call, tr_handle_name(handle), &fresh);
    if (status) {
      tr_release(fresh);
      return status;
    }
    TR_TRY(tr_resources_install(call->context->resources, handle, fresh, &resource));
  }
  memcpy(out_resource, &resource, sizeof resource);
  return TR_OK;
}

tr_status_t tr_resource_open(const tr_call_t *call, const tr_resource_name_t *name, tr_resource_maker_fn *make,
                             void *out_resource) {
  return find_or_make(call, &name->handle, name->type, make, out_resource);
}

tr_status_t tr_resource_publish(tr_call_t *call, const tr_resource_name_t *name, tr_resource_maker_fn *make,
                                void *out_resource) {
  if (tr_tensor_is_set(&name->reference)) {
    tr_tensor_share(&name->reference, &call->outputs[0]);
    return tr_resource_open(call, name, make, out_resource);
  }
  TR_TRY(tr_resource_name_handle(call, name, &call->outputs[0]));
  return find_or_make(call, &call->outputs[0], name->type, make, out_resource);
}

static tr_status_t find(tr_resources_t *resources, const tr_tensor_t *input, const tr_class_t *type,
                        void *out_resource) {
  TR_AUTO_TENSOR handle = {0};
  TR_AUTO_TENSOR names = {0};
  if (input->flags & TR_TENSOR_REFERENCE) {
    tr_variable_t *variable = tr_referenced_variable(input);
    if (!tr_variable_try_share(variable, &names)) {
      return tr_error(TR_FAILED_PRECONDITION, "variable %s is being changed while it is used as a handle",
                      variable->name);
    }
    TR_TRY(tr_variable_check_dtype(variable, names.dtype, TR_STRING));
  } else if (input->dtype == TR_STRING) {
    tr_tensor_share(input, &names);
  }
  if (tr_tensor_is_set(&names)) {
    TR_REQUIRE(names.count == 2, "a handle must be two strings, but has shape %s", TR_TENSOR_SHAPE_TEXT(&names));
    TR_TRY(
        tr_resources_make_handle(resources, tr_tensor_string(&names, 0), tr_tensor_string(&names, 1), type, &handle));
    input = &handle;
  }
  tr_object_t *resource;
  TR_TRY(tr_resources_find(resources, input, type, &resource));
  memcpy(out_resource, &resource, sizeof resource);
  return TR_OK;
}

tr_status_t tr_call_find_resource(const tr_call_t *call, int index, const tr_class_t *type, void *out_resource) {
  return find(call->context->resources, &call->inputs[index], type, out_resource);
}

tr_status_t tr_call_find_step_resource(const tr_call_t *call, int index, const tr_class_t *type, void *out_resource) {
  tr_resources_t *resources;
  TR_TRY(tr_context_step_resources(call->context, &resources));
  return find(resources, &call->inputs[index], type, out_resource);
}
