// Runs an op or a function: chooses its task, brings its inputs there, and learns where its outputs are.
#include "api/eager/op.h"
#include "api/nodes.h"
#include "graph/cluster_def.h"
#include "graph/graph.h"
#include "monitor/log.h"
#include "tensor/proto.h"

// The `shared_name` that makes a variable which lives as long as its handles.
#define ANONYMOUS_NAME "cd2c89b7-88b7-44c8-ad83-06c2a9158347"

// An op goes to its resource. A function need not: the task that calls it sends those of its nodes there.
static int32_t choose_task(const tr_chore_t *chore) {
  for (size_t i = 0; !chore->node.op->function && i < chore->input_count; i++) {
    if (chore->inputs[i]->dtype == TR_RESOURCE) return chore->inputs[i]->place.task;
  }
  return chore->task;
}

static tr_log_event_t asked_for(const tryst_context_t *context, tr_log_level_t level) {
  return (tr_log_event_t){
      .level = level, .task = tr_context_task(context, context->local_task)->name, .is_asked_for = true};
}

static tr_status_t permit_copy(const tr_chore_t *chore, size_t index, int32_t task) {
  const tryst_handle_t *input = chore->inputs[index];
  const char *from = chore->context->devices[input->place.task];
  const char *to = chore->context->devices[task];
  tr_copying_t copying = chore->policies.copying;
  TR_REQUIRE(
      copying != TR_COPY_NEVER && (copying != TR_COPY_ONLY_INT32 || input->dtype == TR_INT32),
      "input %zu is on %s, but the op runs on %s; copy it with tryst_handle_copy, or change the option 'placement'",
      index, from, to);
  return TR_OK;
}

static bool find_mirror_locked(const tryst_handle_t *handle, int32_t task, tr_place_t *out_mirror) {
  const tr_place_t *mirrors = (const tr_place_t *)handle->mirrors.data;
  for (size_t i = 0; i < handle->mirrors.size / sizeof *mirrors; i++) {
    if (mirrors[i].task != task) continue;
    *out_mirror = mirrors[i];
    return true;
  }
  return false;
}

// Another thread may have been quicker.
static bool keep_mirror(tryst_handle_t *handle, tr_place_t mirror) {
  tr_lock(&handle->context->mutex);
  bool is_first = !find_mirror_locked(handle, mirror.task, &(tr_place_t){0});
  if (is_first) tr_buf_append(&handle->mirrors, &mirror, sizeof mirror);
  bool is_kept = is_first && !handle->mirrors.failed;
  tr_unlock(&handle->context->mutex);
  return is_kept;
}

// `out_temporary` gets a copy that the caller must drop, also if this fails.
static tr_status_t bring_input(const tr_chore_t *chore, size_t index, int32_t task, tr_place_t *out_place,
                               tr_place_t *out_temporary) {
  tryst_context_t *context = chore->context;
  tryst_handle_t *input = chore->inputs[index];
  *out_place = input->place;
  if (input->place.task == task || (input->dtype == TR_RESOURCE && chore->node.op->function)) return TR_OK;
  TR_REQUIRE(input->dtype != TR_RESOURCE, "it takes resources from both %s and %s", context->devices[task],
             context->devices[input->place.task]);
  TR_TRY(permit_copy(chore, index, task));
  bool mirrors = chore->policies.mirroring == TR_MIRROR_ALL;
  tr_lock(&context->mutex);
  bool is_there = mirrors && find_mirror_locked(input, task, out_place);
  tr_unlock(&context->mutex);
  if (is_there) return TR_OK;
  if (chore->policies.copying == TR_COPY_AND_WARN) {
    tr_log_event(asked_for(context, TR_WARNING), "%s: input %zu is on %s, and is copied to %s", chore->node.op_name,
                 index, context->devices[input->place.task], context->devices[task]);
  }
  *out_place = *out_temporary = tr_place_new(context, task, input->dtype);
  TR_TRY(tr_status_annotate(tr_place_copy(context, input->place, *out_place, chore->deadline), "copying input %zu",
                            index));
  if (mirrors && keep_mirror(input, *out_place)) *out_temporary = (tr_place_t){0};
  return TR_OK;
}

// A function's output stays on the task that makes it.
static tr_status_t read_outputs(const tr_chore_t *chore, const Tensorflow__Eager__QueueResponse *response) {
  if (response->n_shape < chore->output_count) return tr_error(TR_INTERNAL, "the task's answer lacks an output");
  for (size_t i = 0; i < chore->output_count; i++) {
    tryst_handle_t *output = chore->outputs[i];
    if (i < response->n_device && *response->device[i]) {
      int32_t task = tr_cluster_find_name(&chore->context->cluster, tr_str(response->device[i]));
      if (task < 0) return tr_error(TR_INTERNAL, "output %zu is on the unknown device '%s'", i, response->device[i]);
      output->place.task = task;
    }
    int64_t dims[TR_MAX_RANK];
    tr_shape_t shape;
    TR_TRY(tr_shape_from_proto(response->shape[i], dims, &shape));
    TR_TRY(tr_handle_set_shape(output, shape));
  }
  return TR_OK;
}

static tr_status_t run_with_inputs(tr_chore_t *chore, int32_t task, const tr_place_t *inputs) {
  tryst_context_t *context = chore->context;
  if (context->logs_placement)
    tr_log_event(asked_for(context, TR_INFO), "Executing op %s in device %s", chore->node.op_name,
                 context->devices[task]);
  int64_t op_id = tr_place_new(context, task, TR_NO_DTYPE).op_id;
  for (size_t i = 0; i < chore->output_count; i++)
    chore->outputs[i]->place = (tr_place_t){task, (int32_t)i, op_id, chore->outputs[i]->dtype};
  Tensorflow__Eager__QueueResponse *response;
  TR_TRY(tr_places_run(context, task, op_id, &chore->node, inputs, chore->input_count, chore->deadline, &chore->arena,
                       &response));
  return read_outputs(chore, response);
}

static tr_status_t run(tr_chore_t *chore) {
  int32_t task = choose_task(chore);
  tr_place_t *inputs = TR_ARENA_NEW(&chore->arena, tr_place_t, chore->input_count + 1);
  tr_place_t *temporaries = TR_ARENA_NEW(&chore->arena, tr_place_t, chore->input_count + 1);
  if (!inputs || !temporaries) return tr_out_of_memory();
  tr_status_t status = TR_OK;
  for (size_t i = 0; !status && i < chore->input_count; i++)
    status = bring_input(chore, i, task, &inputs[i], &temporaries[i]);
  if (!status) status = run_with_inputs(chore, task, inputs);
  for (size_t i = 0; i < chore->input_count; i++) tr_place_drop(chore->context, temporaries[i]);
  return status;
}

// Ops with equal attrs share a kernel, and would so share the resource that it makes.
static void name_new_resource(tr_chore_t *chore) {
  tr_node_t *node = &chore->node;
  const tr_attr_t *given = tr_node_attr(node, "shared_name");
  if (!given || given != tr_op_find_attr(node->op, "shared_name")->default_value) return;
  int64_t number = tr_place_new(chore->context, chore->task, TR_RESOURCE).op_id;
  const char *name = tr_node_is(node, "VarHandleOp") ? ANONYMOUS_NAME
                                                     : tr_arena_printf(&chore->arena, "_eager_%lld", (long long)number);
  tr_node_set_string(&(tr_graph_t){.arena = &chore->arena}, node, "shared_name", name);
}

typedef struct {
  tr_chore_t *chore;
  const tr_op_t *op;
  tryst_list_t attrs;
} description_t;

static tr_status_t describe(void *closure) {
  const description_t *job = closure;
  tr_chore_t *chore = job->chore;
  tr_node_t *node = &chore->node;
  tr_dtype_t *dtypes = TR_ARENA_NEW(&chore->arena, tr_dtype_t, chore->input_count);
  for (size_t i = 0; i < chore->input_count; i++) dtypes[i] = chore->inputs[i]->dtype;
  TR_TRY(tr_node_describe(&chore->arena, job->op, job->attrs, dtypes, (int32_t)chore->input_count, node));
  bool has_reference = false;
  for (size_t i = 0; i < chore->input_count; i++) has_reference |= tr_type_is_ref(node->input_types[i]);
  for (int i = 0; i < node->output_count; i++) has_reference |= tr_type_is_ref(node->output_types[i]);
  TR_REQUIRE(!has_reference, "an op on references needs a graph; use one on resources, such as VarHandleOp");
  name_new_resource(chore);
  return TR_OK;
}

static tr_status_t prepare(tr_chore_t *chore, const char *op_name, tryst_list_t attrs, size_t output_count) {
  tryst_context_t *context = chore->context;
  tr_lock(&context->graph_mutex);
  const tr_op_t *op = tr_model_find_op(&context->graph->model, op_name);
  tr_unlock(&context->graph_mutex);
  if (!op) return tr_error(TR_NOT_FOUND, "there is no op or function of that name");
  TR_TRY(tr_arena_guard(&chore->arena, describe, &(description_t){chore, op, attrs}));
  TR_REQUIRE((size_t)chore->node.output_count == output_count, "it has %d outputs, not %zu", chore->node.output_count,
             output_count);
  chore->perform = run;
  return tr_chore_add_outputs(chore, chore->node.output_types, output_count);
}

tryst_status_t tryst_context_execute(tryst_context_t *context, const char *op, tryst_handle_t *const *inputs,
                                     size_t input_count, tryst_list_t attrs, const char *device, int64_t timeout_ms,
                                     tryst_handle_t **out_outputs, size_t output_count) {
  for (size_t i = 0; i < output_count; i++) out_outputs[i] = NULL;
  TR_AUTO_CHORE *chore = NULL;
  tr_status_t status = tr_chore_create(context, inputs, input_count, device, timeout_ms, &chore);
  if (!status) status = prepare(chore, op, attrs, output_count);
  return status ? tr_status_annotate(status, "%s", op) : tr_chore_submit(&chore, out_outputs);
}
