// The iterator resource, and the other ops that consume a dataset.
#include "base/alloc.h"
#include "kernels/common/batch.h"
#include "kernels/common/named_resource.h"
#include "kernels/common/string_output.h"
#include "kernels/data/core/iterator.h"
#include "kernels/data/family.h"
#include "kernels/data/transforms/own_pipelines.h"
#include "kernels/lists/optional.h"
#include "proto/tensor.pb-c.h"

typedef struct {
  tr_object_t object;
  tr_components_t *components;
  bool outlives_handles;  // Once it has a string handle, it lasts until it is destroyed by that.
  tr_mutex_t mutex;       // Guards the rest.
  tr_tensor_t kept_handle;
  tr_pipeline_t *pipeline;  // NULL until it is initialized.
  int64_t incarnation;      // How often it has been.
} resource_t;

static void destroy_resource(tr_object_t *object) {
  resource_t *resource = (resource_t *)object;
  tr_release((tr_object_t *)resource->pipeline);
  tr_components_release(resource->components);
  tr_tensor_release(&resource->kept_handle);
  tr_free(resource);
}

static const tr_class_t iterator_type = {"iterator", destroy_resource};

// Of a kernel that makes an iterator. The others here have only the spec.
typedef struct {
  tr_dataset_spec_t *spec;
  tr_resource_name_t name;
  tr_cancel_t *session_end;  // These three only if the iterator is private to the kernel.
  tr_watch_t watch;
  tr_resources_t *resources;
} state_t;

static const tr_components_t *components_of(const tr_call_t *call) {
  const tr_dataset_spec_t *spec = *(tr_dataset_spec_t **)call->state;
  return spec ? spec->components : NULL;
}

static tr_status_t check_compatible(const tr_components_t *components, const tr_components_t *wanted) {
  if (!components || !wanted) return TR_OK;
  TR_TRY(tr_components_check_dtypes(components, wanted));
  for (int i = 0; i < wanted->count; i++) {
    TR_REQUIRE(tr_shape_compatible(components->shapes[i], wanted->shapes[i]), "component %d has shape %s, not %s", i,
               TR_SHAPE_TEXT(components->shapes[i]), TR_SHAPE_TEXT(wanted->shapes[i]));
  }
  return TR_OK;
}

// A kernel in a function is kept alive by its iterator's dataset, so the iterator cannot wait for the kernel to go.
static void drop_private_iterator(tr_watch_t *watch) {
  const state_t *state = TR_CONTAINER_OF(watch, state_t, watch);
  tr_status_free(tr_resources_remove(state->resources, &state->name.handle));
}

static tr_status_t create_named(const tr_setup_t *setup, void *untyped_state) {
  state_t *state = untyped_state;
  TR_TRY(tr_dataset_spec_create(setup, state));
  TR_TRY(tr_resource_name_init(setup, &iterator_type, TR_PRIVATE_TO_KERNEL, &state->name));
  if (!setup->functions || !tr_tensor_is_set(&state->name.handle) || tr_attr_string(setup->node, "shared_name").size)
    return TR_OK;
  state->session_end = &setup->functions->session_end;
  state->resources = setup->resources;
  tr_cancel_watch(state->session_end, &state->watch, drop_private_iterator);
  return TR_OK;
}

static void destroy_named(void *untyped_state) {
  state_t *state = untyped_state;
  if (state->session_end) tr_cancel_unwatch(state->session_end, &state->watch);
  tr_resource_name_deinit(&state->name);
  tr_dataset_spec_destroy(state);
}

static tr_status_t make_resource(const tr_call_t *call, TR_UNUSED const char *name, tr_object_t **out_resource) {
  resource_t *resource = TR_NEW(resource_t);
  if (!(*out_resource = (tr_object_t *)resource)) return tr_out_of_memory();
  tr_object_init(&resource->object, &iterator_type);
  resource->components = tr_components_retain((tr_components_t *)components_of(call));
  resource->outlives_handles = strcmp(((const state_t *)call->state)->spec->op->name, "AnonymousIterator") == 0;
  if (call->def->data != &tr_factory_dataset) return TR_OK;
  TR_AUTO_RESOURCE tr_dataset_t *dataset = NULL;
  TR_TRY(tr_dataset_create((tr_call_t *)call, &dataset));
  return tr_pipeline_create(call->context, dataset, 0, &resource->pipeline);
}

static tr_status_t publish_iterator(tr_call_t *call) {
  TR_AUTO_RESOURCE resource_t *resource = NULL;
  state_t *state = call->state;
  TR_TRY(tr_resource_publish(call, &state->name, make_resource, &resource));
  if (state->session_end && tr_cancel_has_fired(state->session_end)) {
    drop_private_iterator(&state->watch);
    return tr_cancel_reason(state->session_end);
  }
  // An anonymous iterator lives as long as its handle, so its deleter need hold nothing.
  if (call->output_count > 1) TR_TRY(tr_call_output(call, 1, TR_VARIANT, TR_SCALAR));
  return check_compatible(resource->components, components_of(call));
}

// Consumes `pipeline`, and returns the incarnation.
static int64_t install(resource_t *resource, tr_pipeline_t *pipeline, bool is_new_incarnation) {
  tr_lock(&resource->mutex);
  tr_pipeline_t *former = resource->pipeline;
  resource->pipeline = pipeline;
  int64_t incarnation = resource->incarnation += is_new_incarnation;
  tr_unlock(&resource->mutex);
  tr_release((tr_object_t *)former);
  return incarnation;
}

static tr_status_t make_iterator(tr_call_t *call) {
  tr_dataset_t *dataset;
  TR_TRY(tr_dataset_in(&call->inputs[0], &dataset));
  TR_AUTO_RESOURCE resource_t *resource = NULL;
  TR_TRY(tr_call_find_resource(call, 1, &iterator_type, &resource));
  TR_TRY(tr_status_annotate(check_compatible(dataset->spec->components, resource->components),
                            "the dataset does not fit the iterator"));
  tr_pipeline_t *pipeline;
  TR_TRY(tr_pipeline_create(call->context, dataset, tr_rewrites_of(tr_dataset_options(call->inputs)), &pipeline));
  int64_t incarnation = install(resource, pipeline, true);
  if (call->output_count) call->outputs[0] = tr_tensor_scalar(TR_INT64, &incarnation);
  return TR_OK;
}

static tr_status_t find_pipeline(tr_call_t *call, tr_pipeline_t **out_pipeline) {
  TR_AUTO_RESOURCE resource_t *resource = NULL;
  TR_TRY(tr_call_find_resource(call, 0, &iterator_type, &resource));
  tr_lock(&resource->mutex);
  *out_pipeline = (tr_pipeline_t *)tr_retain((tr_object_t *)resource->pipeline);
  tr_unlock(&resource->mutex);
  if (*out_pipeline) return TR_OK;
  return tr_error(TR_FAILED_PRECONDITION, "the iterator has not been initialized; run its initializer first");
}

// A task has one device, so an iterator for several devices is an ordinary one.
static tr_status_t create_for_devices(const tr_setup_t *setup, void *state) {
  size_t count = tr_attr_list(setup->node, "devices")->n_s;
  if (count == 1) return create_named(setup, state);
  return tr_error(TR_UNIMPLEMENTED, "an iterator can serve one device, not %zu", count);
}

static tr_status_t find_shard(tr_call_t *call, tr_pipeline_t **out_pipeline) {
  int64_t shard;
  int64_t wanted;
  TR_TRY(tr_read_int(&call->inputs[1], "shard_num", &shard));
  TR_TRY(tr_read_int(&call->inputs[2], "incarnation_id", &wanted));
  TR_REQUIRE(shard == 0, "shard_num is %" PRId64 ", but the iterator serves one device", shard);
  TR_AUTO_RESOURCE resource_t *resource = NULL;
  TR_TRY(tr_call_find_resource(call, 0, &iterator_type, &resource));
  tr_lock(&resource->mutex);
  int64_t incarnation = resource->incarnation;
  tr_unlock(&resource->mutex);
  TR_REQUIRE(wanted == incarnation, "incarnation_id is %" PRId64 ", but the iterator's is %" PRId64, wanted,
             incarnation);
  return find_pipeline(call, out_pipeline);
}

static tr_status_t check_element(const tr_call_t *call, const tr_element_t *element) {
  const tr_components_t *components = components_of(call);
  TR_REQUIRE(element->count == components->count, "the element has %d components, not %d", element->count,
             components->count);
  for (int32_t i = 0; i < element->count; i++) TR_TRY(tr_components_check_value(components, i, &element->items[i], -1));
  return TR_OK;
}

static tr_status_t deliver_components(tr_call_t *call, tr_element_t *element) {
  if (!element) return tr_error(TR_OUT_OF_RANGE, "End of sequence");
  TR_TRY(check_element(call, element));
  for (int32_t i = 0; i < element->count; i++) tr_tensor_move(&element->items[i], &call->outputs[i]);
  return TR_OK;
}

static tr_status_t deliver_optional(tr_call_t *call, tr_element_t *element) {
  if (!element) return tr_call_output_optional(call, NULL, 0);
  TR_TRY(check_element(call, element));
  return tr_call_output_optional(call, element->items, element->count);
}

static void request_from(tr_status_t (*open)(tr_call_t *call, tr_pipeline_t **out_pipeline), tr_call_t *call,
                         tr_deliver_fn *deliver) {
  TR_AUTO_RESOURCE tr_pipeline_t *pipeline = NULL;
  tr_status_t status = open(call, &pipeline);
  if (status) {
    call->done(call, status);
  } else {
    tr_pipeline_get_next(pipeline, call, deliver);
  }
}

static void get_next(tr_call_t *call) { request_from(find_pipeline, call, deliver_components); }
static void get_next_as_optional(tr_call_t *call) { request_from(find_pipeline, call, deliver_optional); }
static void get_next_from_shard(tr_call_t *call) { request_from(find_shard, call, deliver_components); }
static void get_own_element(tr_call_t *call) { tr_pipeline_run_own(call, false, deliver_components); }
static void reduce(tr_call_t *call) { tr_pipeline_run_own(call, true, deliver_components); }

// Without rows, the outputs' shapes come from the attrs.
static tr_status_t deliver_rows(tr_call_t *call, tr_element_t *element) {
  const tr_components_t *components = components_of(call);
  TR_REQUIRE(!element || element->count == components->count, "the function returns %d tensors, not %d", element->count,
             components->count);
  for (int i = 0; i < components->count; i++) {
    if (element) {
      TR_TRY(tr_components_check_value(components, i, &element->items[i], tr_row_count(&element->items[i])));
      tr_tensor_move(&element->items[i], &call->outputs[i]);
    } else {
      tr_shape_t row = tr_shape_is_known(components->shapes[i]) ? components->shapes[i] : TR_SCALAR;
      TR_TRY(tr_batch_create(NULL, components->dtypes[i], 0, row, &call->outputs[i]));
    }
  }
  return TR_OK;
}

static void map_rows(tr_call_t *call) { tr_pipeline_run_own(call, false, deliver_rows); }

static tr_status_t deliver_state(tr_call_t *call, tr_element_t *element) {
  tr_tensor_move(element->items, call->outputs);
  return TR_OK;
}

static tr_status_t install_restored(tr_call_t *call, TR_UNUSED tr_element_t *element) {
  TR_AUTO_RESOURCE resource_t *resource = NULL;
  TR_TRY(tr_call_find_resource(call, 0, &iterator_type, &resource));
  install(resource, (tr_pipeline_t *)tr_retain((tr_object_t *)tr_pipeline_awaited(call)), false);
  return TR_OK;
}

// Restoring makes a new pipeline, so a failure leaves the iterator as it was.
static void transfer_iterator(tr_call_t *call) {
  TR_AUTO_RESOURCE tr_pipeline_t *pipeline = NULL;
  tr_status_t status = find_pipeline(call, &pipeline);
  if (status) {
    call->done(call, status);
  } else if (call->output_count) {
    tr_pipeline_save(pipeline, call, deliver_state);
  } else {
    tr_pipeline_restore(pipeline, &call->inputs[1], *(tr_functions_t **)call->state, call, install_restored);
  }
}

// An iterator that has not been initialized gives a vector without elements.
static void save_if_initialized(tr_call_t *call) {
  TR_AUTO_RESOURCE tr_pipeline_t *pipeline = NULL;
  tr_status_t status = find_pipeline(call, &pipeline);
  if (tr_status_code(status) == TR_FAILED_PRECONDITION) {
    tr_status_free(status);
    call->done(call, tr_call_output(call, 0, TR_VARIANT, TR_SHAPE(0)));
  } else {
    tr_status_free(status);
    transfer_iterator(call);
  }
}

static tr_status_t get_device(tr_call_t *call) {
  TR_AUTO_RESOURCE resource_t *resource = NULL;
  TR_TRY(tr_call_find_resource(call, 0, &iterator_type, &resource));
  return tr_tensor_of_string(tr_str(call->context->device_name), call->outputs);
}

typedef struct {
  tr_iterator_t iterator;
  tr_element_t *element;
} single_t;

static tr_next_t next_single(tr_iterator_t *iterator) {
  single_t *single = (single_t *)iterator;
  tr_next_t next;
  while ((next = tr_iterator_pull(iterator)).element) {
    if (single->element) return tr_next_of(next.element, tr_invalid("the dataset has more than one element"));
    single->element = next.element;
  }
  if (!tr_next_is_end(next)) return next;
  return single->element ? tr_next_of(tr_element_take(&single->element), TR_OK)
                         : tr_next_failure(tr_invalid("the dataset is empty"));
}

static void destroy_single(tr_iterator_t *iterator) { tr_element_destroy(((single_t *)iterator)->element); }

static const tr_dataset_kind_t single = {
    .iterator_size = sizeof(single_t), .next = next_single, .destroy_iterator = destroy_single};

static tr_status_t to_string_handle(tr_call_t *call) {
  TR_TRY(tr_check_rank(&call->inputs[0], "resource_handle", 0));
  TR_AUTO_RESOURCE resource_t *resource = NULL;
  TR_TRY(tr_call_find_resource(call, 0, &iterator_type, &resource));
  tr_lock(&resource->mutex);
  if (resource->outlives_handles && !tr_tensor_is_set(&resource->kept_handle))
    tr_tensor_share(call->inputs, &resource->kept_handle);
  tr_unlock(&resource->mutex);
  const tr_handle_t *handle = (const tr_handle_t *)tr_tensor_object(&call->inputs[0], 0);
  Tensorflow__ResourceHandleProto message = TENSORFLOW__RESOURCE_HANDLE_PROTO__INIT;
  message.device = (char *)handle->device;
  message.container = (char *)handle->container;
  message.name = (char *)handle->name;
  TR_AUTO_BUF packed = {0};
  tr_message_pack(&message, &packed);
  return tr_call_output_string(call, 0, &packed);
}

static tr_status_t from_string_handle(tr_call_t *call) {
  tr_str_t packed;
  TR_TRY(tr_call_string_input(call, 0, "string_handle", &packed));
  TR_AUTO_ARENA arena = {0};
  Tensorflow__ResourceHandleProto *message;
  TR_TRY(tr_message_unpack(&tensorflow__resource_handle_proto__descriptor, packed, &arena, &message));
  TR_REQUIRE(strcmp(message->device, call->context->device_name) == 0,
             "the iterator is on '%s', and cannot be used here", message->device);
  tr_resources_t *resources = call->context->resources;
  TR_TRY(tr_resources_make_handle(resources, tr_str(message->container), tr_str(message->name), &iterator_type,
                                  &call->outputs[0]));
  TR_AUTO_RESOURCE tr_object_t *resource = NULL;
  TR_TRY(tr_resources_find(resources, &call->outputs[0], &iterator_type, &resource));
  return check_compatible(((resource_t *)resource)->components, components_of(call));
}

// Its types and its shapes are each optional, and are checked only if both are there.
static tr_status_t create_from_string_handle(const tr_setup_t *setup, void *state) {
  bool has_both =
      tr_attr_list(setup->node, "output_types")->n_type && tr_attr_list(setup->node, "output_shapes")->n_shape;
  return has_both ? tr_dataset_spec_create(setup, state) : TR_OK;
}

static tr_status_t cardinality(tr_call_t *call) {
  tr_dataset_t *dataset;
  TR_TRY(tr_dataset_in(&call->inputs[0], &dataset));
  call->outputs[0] = tr_tensor_scalar(TR_INT64, &dataset->cardinality);
  return TR_OK;
}

static const tr_dataset_kind_t no_dataset = {0};

#define PUBLISHES .state_size = sizeof(state_t), .destroy = destroy_named, .compute = publish_iterator
#define MAKES_ITERATOR(kind) .data = (kind), .create = create_named, PUBLISHES
#define FOR_DEVICES "; devices: list(string) >= 1", .data = &no_dataset, .create = create_for_devices, PUBLISHES
#define WAITS(kind, function) \
  .data = (kind), TR_DATASET_SPEC_STATE, .scratch_size = sizeof(tr_get_next_t), .start = (function)
#define TO_HANDLE "() -> (handle: resource)" TR_ELEMENT_ATTRS
#define TO_COMPONENTS ") -> (components: output_types)" TR_ELEMENT_ATTRS
#define NAMED "; container: string; shared_name: string"
#define FROM_STRING(output)                                                                                            \
  "(string_handle: string) -> (" output ": resource); output_types: list(type) = []; output_shapes: list(shape) = []", \
      .data = &no_dataset, .state_size = sizeof(tr_dataset_spec_t *), .create = create_from_string_handle,             \
      .destroy = tr_dataset_spec_destroy, .compute = from_string_handle

const tr_kernel_def_t tr_dataset_iterator_kernels[] = {
    {"stateful Iterator" TO_HANDLE NAMED, MAKES_ITERATOR(&no_dataset)},
    {"stateful IteratorV2" TO_HANDLE NAMED, MAKES_ITERATOR(&no_dataset)},
    {"stateful OneShotIterator" TO_HANDLE "; dataset_factory: func; container: string = ''; shared_name: string = ''",
     MAKES_ITERATOR(&tr_factory_dataset)},
    {"stateful AnonymousIterator" TO_HANDLE, MAKES_ITERATOR(&no_dataset)},
    {"stateful AnonymousIteratorV2() -> (handle: resource, deleter: variant)" TR_ELEMENT_ATTRS,
     MAKES_ITERATOR(&no_dataset)},
    {"stateful AnonymousIteratorV3" TO_HANDLE, MAKES_ITERATOR(&no_dataset)},
    {"stateful MakeIterator(dataset: variant, iterator: resource) -> ()", .compute = make_iterator},
    {"stateful IteratorGetNext(iterator: resource" TO_COMPONENTS, WAITS(&no_dataset, get_next)},
    {"stateful IteratorGetNextSync(iterator: resource" TO_COMPONENTS, WAITS(&no_dataset, get_next)},
    {"stateful IteratorGetNextAsOptional(iterator: resource) -> (optional: variant)" TR_ELEMENT_ATTRS,
     WAITS(&no_dataset, get_next_as_optional)},
    {"stateful SerializeIterator(resource_handle: resource) -> (serialized: variant); external_state_policy: int = 0",
     .scratch_size = sizeof(tr_get_next_t), .start = transfer_iterator},
    {"stateful _SerializeIteratorIfInitialized(resource_handle: resource) -> (serialized: variant)",
     .scratch_size = sizeof(tr_get_next_t), .start = save_if_initialized},
    {"stateful DeserializeIterator(resource_handle: resource, serialized: variant) -> ()",
     .state_size = sizeof(tr_functions_t *), .create = tr_keep_functions, .scratch_size = sizeof(tr_get_next_t),
     .start = transfer_iterator},
    {"stateful IteratorGetDevice(resource: resource) -> (device: string)", .compute = get_device},
    {"stateful IteratorToStringHandle(resource_handle: resource) -> (string_handle: string)",
     .compute = to_string_handle},
    {"stateful IteratorFromStringHandle" FROM_STRING("resource_handle")},
    {"stateful IteratorFromStringHandleV2" FROM_STRING("resource_handle")},
    {"stateful MultiDeviceIterator" TO_HANDLE NAMED FOR_DEVICES},
    {"stateful AnonymousMultiDeviceIterator() -> (handle: resource, deleter: variant)" TR_ELEMENT_ATTRS FOR_DEVICES},
    {"stateful AnonymousMultiDeviceIteratorV3" TO_HANDLE FOR_DEVICES},
    {"stateful MultiDeviceIteratorInit(dataset: variant, multi_device_iterator: resource, max_buffer_size: int64)"
     " -> (incarnation_id: int64)",
     .compute = make_iterator},
    {"stateful MultiDeviceIteratorGetNextFromShard(multi_device_iterator: resource, shard_num: int32"
     ", incarnation_id: int64" TO_COMPONENTS,
     WAITS(&no_dataset, get_next_from_shard)},
    {"stateful MultiDeviceIteratorToStringHandle(multi_device_iterator: resource) -> (string_handle: string)",
     .compute = to_string_handle},
    {"stateful MultiDeviceIteratorFromStringHandle" FROM_STRING("multi_device_iterator")},
    {"DatasetCardinality(input_dataset: variant) -> (cardinality: int64); cardinality_options: string = ''",
     .compute = cardinality},
    {"stateful DatasetToSingleElement(dataset: variant" TO_COMPONENTS TR_METADATA, WAITS(&single, get_own_element)},
    {"GetElementAtIndex(dataset: variant, index: int64" TO_COMPONENTS, WAITS(&tr_element_at_index, get_own_element)},
    {"MapDefun(arguments: Targuments, captured_inputs: Tcaptured) -> (output: output_types)" TR_ELEMENT_ATTRS
     "; Targuments: list(type) >= 1; Tcaptured: list(type) = []; f: func; max_intra_op_parallelism: int = 1",
     WAITS(&tr_mapped_rows, map_rows)},
    {"stateful ReduceDataset(input_dataset: variant, initial_state: Tstate, other_arguments: Targuments" TO_COMPONENTS
         TR_FUNCTION_ATTRS "; Tstate: list(type) >= 1; use_inter_op_parallelism: bool = true" TR_METADATA,
     WAITS(&tr_reduction, reduce)},
    {0},
};
