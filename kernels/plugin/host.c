#include "kernels/plugin/host.h"

#include <inttypes.h>

#include "base/alloc.h"
#include "kernels/common/string_output.h"
#include "tensor/proto.h"

// Nothing is known of a plugin's cost, so each run counts as long until the executor has timed some.
#define WORK_PER_ELEMENT 1e6

typedef struct {
  const tryst_kernel_t *kernel;
  void *state;
  tr_type_t *output_types;
} instance_t;

struct tryst_call {
  tr_call_t *call;
  tr_watch_t watch;
  void (*hook)(void *argument);
  void *argument;
};

static tryst_status_t to_plugin(tr_status_t status) { return (tryst_status_t)status; }

static tryst_status_t make_error(int code, const char *message) {
  bool is_known = code > TR_CODE_OK && code <= TR_UNAUTHENTICATED;
  return to_plugin(tr_error(is_known ? (tr_code_t)code : TR_UNKNOWN, "%s", message ? message : ""));
}

static const tr_attr_t *find_attr(const tryst_node_t *node, const char *name, tr_attr_kind_t kind) {
  return tr_node_optional_attr((const tr_node_t *)node, name, kind);
}

static tryst_status_t no_attr(const char *kind, const char *name) {
  return to_plugin(tr_invalid("the node has no %s attr '%s'", kind, name));
}

static tryst_status_t attr_int(const tryst_node_t *node, const char *name, int64_t *out_value) {
  const tr_attr_t *attr = tr_node_attr((const tr_node_t *)node, name);
  switch (attr ? attr->value_case : TR_ATTR_KIND(_NOT_SET)) {
    case TR_ATTR_KIND(I): *out_value = attr->i; return NULL;
    case TR_ATTR_KIND(B): *out_value = attr->b; return NULL;
    case TR_ATTR_KIND(TYPE): *out_value = attr->type; return NULL;
    default: return no_attr("int", name);
  }
}

static tryst_status_t attr_float(const tryst_node_t *node, const char *name, float *out_value) {
  const tr_attr_t *attr = find_attr(node, name, TR_ATTR_KIND(F));
  if (!attr) return no_attr("float", name);
  *out_value = attr->f;
  return NULL;
}

static tryst_status_t attr_string(const tryst_node_t *node, const char *name, tryst_bytes_t *out_value) {
  const tr_attr_t *attr = find_attr(node, name, TR_ATTR_KIND(S));
  if (!attr) return no_attr("string", name);
  *out_value = (tryst_bytes_t){tr_str_of_bytes(attr->s).data, attr->s.len};
  return NULL;
}

static tryst_tensor_t view_of(const tr_tensor_t *tensor) {
  return (tryst_tensor_t){tensor->dtype, tensor->rank, tr_tensor_dims(tensor), tensor->count,
                          tr_dtype_in(tensor->dtype, TR_OBJECTS) ? NULL : tr_tensor_data(tensor)};
}

static tr_status_t check_index(const char *what, int index, int count) {
  return index >= 0 && index < count ? TR_OK : tr_error(TR_INTERNAL, "the plugin uses %s %d of %d", what, index, count);
}

static tr_status_t check_string(const char *what, const tr_tensor_t *tensors, int count, int index, int64_t element) {
  TR_TRY(check_index(what, index, count));
  if (tensors[index].dtype == TR_STRING && element >= 0 && element < tensors[index].count) return TR_OK;
  return tr_error(TR_INTERNAL, "the plugin uses string %" PRId64 " of %s %d, which has no such string", element, what,
                  index);
}

static int input_count(const tryst_call_t *call) { return call->call->input_count; }

static tryst_status_t input(const tryst_call_t *call, int index, tryst_tensor_t *out_tensor) {
  tr_status_t status = check_index("input", index, call->call->input_count);
  if (!status) *out_tensor = view_of(&call->call->inputs[index]);
  return to_plugin(status);
}

static tryst_status_t input_string(const tryst_call_t *call, int index, int64_t element, tryst_bytes_t *out_value) {
  tr_status_t status = check_string("input", call->call->inputs, call->call->input_count, index, element);
  if (status) return to_plugin(status);
  tr_str_t text = tr_tensor_string(&call->call->inputs[index], element);
  *out_value = (tryst_bytes_t){text.data, text.size};
  return NULL;
}

static tr_status_t make_output(tr_call_t *call, int index, tr_shape_t shape) {
  TR_TRY(check_index("output", index, call->output_count));
  if (tr_tensor_is_set(&call->outputs[index])) return tr_error(TR_INTERNAL, "the plugin makes output %d twice", index);
  TR_REQUIRE(shape.rank >= 0, "output %d cannot have rank %d", index, shape.rank);
  tr_dtype_t dtype = ((const instance_t *)call->state)->output_types[index];
  return tr_tensor_create_zeros(tr_call_memory(call), dtype, shape, &call->outputs[index]);
}

static tryst_status_t output(tryst_call_t *call, int index, int rank, const int64_t *dims, tryst_tensor_t *out_tensor) {
  tr_status_t status = make_output(call->call, index, (tr_shape_t){rank, dims});
  if (!status) *out_tensor = view_of(&call->call->outputs[index]);
  return to_plugin(status);
}

static tryst_status_t set_output_string(tryst_call_t *call, int index, int64_t element, tryst_bytes_t value) {
  tr_status_t status = check_string("output", call->call->outputs, call->call->output_count, index, element);
  if (status) return to_plugin(status);
  tr_str_t text = {value.size ? value.data : "", value.size};
  return to_plugin(tr_string_store(tr_call_memory(call->call), &call->call->outputs[index], element, text));
}

static tryst_status_t cancellation(const tryst_call_t *call) {
  return to_plugin(tr_cancel_reason(call->call->context->cancel));
}

static void on_cancel(tr_watch_t *watch) {
  const tryst_call_t *call = TR_CONTAINER_OF(watch, tryst_call_t, watch);
  call->hook(call->argument);
}

static bool watch(tryst_call_t *call, void (*hook)(void *argument), void *argument) {
  call->hook = hook;
  call->argument = argument;
  return tr_cancel_watch(call->call->context->cancel, &call->watch, on_cancel);
}

// Consumes `status`.
static tr_status_t conclude(tryst_call_t *call, tryst_status_t status) {
  if (call->hook) tr_cancel_unwatch(call->call->context->cancel, &call->watch);
  TR_TRY((tr_status_t)status);
  for (int i = 0; i < call->call->output_count; i++) {
    tr_tensor_t *value = &call->call->outputs[i];
    if (!tr_tensor_is_set(value)) return tr_error(TR_INTERNAL, "the plugin has not made output %d", i);
    tr_tensor_normalize_bools(value);
  }
  return TR_OK;
}

static void done(tryst_call_t *call, tryst_status_t status) { call->call->done(call->call, conclude(call, status)); }

static const tryst_host_t host = {make_error,   attr_int, attr_float,        attr_string,  input_count, input,
                                  input_string, output,   set_output_string, cancellation, watch,       done};

static tr_status_t create(const tr_setup_t *setup, void *state) {
  instance_t *instance = state;
  const tryst_kernel_t *kernel = instance->kernel = setup->def->data;
  size_t output_count = (size_t)setup->node->output_count;
  if (!(instance->output_types = tr_alloc(output_count + 1))) return tr_out_of_memory();
  memcpy(instance->output_types, setup->node->output_types, output_count);
  if (!(instance->state = tr_alloc_array(1, TR_MAX(kernel->state_size, 1)))) return tr_out_of_memory();
  return kernel->create ? (tr_status_t)kernel->create(&host, (const tryst_node_t *)setup->node, instance->state)
                        : TR_OK;
}

static void destroy(void *state) {
  instance_t *instance = state;
  if (instance->state && instance->kernel->destroy) instance->kernel->destroy(instance->state);
  tr_free(instance->state);
  tr_free(instance->output_types);
}

static tr_status_t compute(tr_call_t *call) {
  const instance_t *instance = call->state;
  tryst_call_t own = {.call = call};
  return conclude(&own, instance->kernel->compute(&host, &own, instance->state));
}

static void start(tr_call_t *call) {
  const instance_t *instance = call->state;
  *(tryst_call_t *)call->scratch = (tryst_call_t){.call = call};
  instance->kernel->start(&host, call->scratch, instance->state);
}

static double work(const tr_call_t *call) {
  double count = 1;
  for (int i = 0; i < call->input_count; i++) count += (double)call->inputs[i].count;
  return count * WORK_PER_ELEMENT;
}

tr_kernel_def_t tr_plugin_kernel_def(const tryst_kernel_t *kernel) {
  return (tr_kernel_def_t){.signature = kernel->signature,
                           .data = kernel,
                           .flags = kernel->is_blocking ? TR_KERNEL_BLOCKING : 0,
                           .state_size = sizeof(instance_t),
                           .create = create,
                           .destroy = destroy,
                           .compute = kernel->compute ? compute : NULL,
                           .start = kernel->start ? start : NULL,
                           .scratch_size = sizeof(tryst_call_t),
                           .work = work};
}
