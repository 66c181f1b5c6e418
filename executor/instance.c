#include "executor/instance.h"

#include <inttypes.h>

#include "base/alloc.h"
#include "graph/communication.h"
#include "graph/passes/checkpoints.h"

typedef struct tr_cached_kernel {
  const tr_kernel_def_t *def;  // NULL until it is made.
  void *state;
} cached_t;

tr_status_t tr_kernel_create(const tr_setup_t *setup, void **out_state) {
  const tr_kernel_def_t *def = setup->def;
  *out_state = NULL;
  void *state = def->state_size ? tr_alloc_array(1, def->state_size) : NULL;
  if (def->state_size && !state) return tr_out_of_memory();
  tr_status_t status = def->create ? def->create(setup, state) : TR_OK;
  if (status) {
    tr_kernel_destroy(def, state);
  } else {
    *out_state = state;
  }
  return status;
}

void tr_kernel_destroy(const tr_kernel_def_t *def, void *state) {
  if (state && def->destroy) def->destroy(state);
  tr_free(state);
}

void tr_kernel_cache_deinit(tr_kernel_cache_t *cache) {
  for (int i = 0; i < cache->kernels.count; i++)
    tr_kernel_destroy(cache->kernels.items[i]->def, cache->kernels.items[i]->state);
  tr_arena_deinit(&cache->arena);
}

typedef struct {
  tr_kernel_cache_t *cache;
  const tr_node_t *node;
  cached_t *cached;
} lookup_t;

// The key has the types too: passes make up names, and could give the same one to different nodes in two plans.
// And a collective may have other members in its step in each plan, and a restore other consumers.
static tr_status_t find_or_add(void *context) {
  lookup_t *lookup = context;
  tr_kernel_cache_t *cache = lookup->cache;
  const tr_node_t *node = lookup->node;
  const tr_attr_list_t *deferrals = tr_attr_list(node, TR_DEFERRALS_ATTR);
  uint64_t consumers =
      deferrals->n_i ? tr_str_hash((tr_str_t){(const char *)deferrals->i, deferrals->n_i * sizeof(int64_t)}) : 0;
  tr_str_t key =
      tr_str(tr_arena_printf(&cache->arena, "%s:%s:%" PRId64 ":%" PRIx64 ":%.*s:%.*s", node->name, node->op_name,
                             tr_node_members_in_step(node), consumers, node->inputs.count,
                             (const char *)node->input_types, node->output_count, (const char *)node->output_types));
  if (tr_index_get(&cache->by_name, key) < 0) {
    TR_PUSH(&cache->arena, &cache->kernels, TR_ARENA_NEW(&cache->arena, cached_t, 1));
    tr_index_add(&cache->by_name, &cache->arena, key, cache->kernels.count - 1);
  }
  lookup->cached = cache->kernels.items[tr_index_get(&cache->by_name, key)];
  return TR_OK;
}

tr_status_t tr_kernel_cache_get(tr_kernel_cache_t *cache, const tr_setup_t *setup, void **out_state) {
  lookup_t lookup = {cache, setup->node, NULL};
  tr_setup_t shared = *setup;
  shared.is_constant_input = NULL;  // Another plan may feed what is a constant in this one.
  tr_lock(&cache->mutex);
  tr_status_t status = tr_arena_guard(&cache->arena, find_or_add, &lookup);
  if (!status && !lookup.cached->def) status = tr_kernel_create(&shared, &lookup.cached->state);
  if (!status) lookup.cached->def = setup->def;
  *out_state = status ? NULL : lookup.cached->state;
  tr_unlock(&cache->mutex);
  return status;
}

tr_status_t tr_kernel_run_once(const tr_setup_t *setup, void *state, double max_work, tr_tensor_t *inputs,
                               tr_tensor_t *outputs) {
  tr_cancel_t never = {0};
  tr_context_t context = {.device = setup->device,
                          .device_name = "",
                          .resources = setup->resources,
                          .cancel = &never,
                          .max_shard_threads = tr_streams_count(setup->device->streams)};
  tr_call_t call = {.inputs = inputs,
                    .outputs = outputs,
                    .input_count = setup->node->inputs.count,
                    .output_count = setup->node->output_count,
                    .state = state,
                    .def = setup->def,
                    .context = &context};
  if (setup->def->work && setup->def->work(&call) > max_work) return tr_error(TR_RESOURCE_EXHAUSTED, "too much work");
  tr_status_t status = setup->def->compute(&call);
  tr_resources_destroy(atomic_load(&context.step_resources));
  for (int32_t i = 0; status && i < call.output_count; i++) tr_tensor_release(&outputs[i]);
  return status;
}

bool tr_kernel_evaluate(void *device, const tr_node_t *node, tr_tensor_t *inputs, tr_tensor_t *outputs) {
  enum { FREE_WORK = 4 << 20, WORK_PER_INPUT_ELEMENT = 64 };
  tr_setup_t setup = {.node = node, .def = node->op->kernel, .device = device};
  if (!setup.def->compute || setup.def->flags & TR_KERNEL_BLOCKING) return false;
  double max_work = FREE_WORK;
  for (int i = 0; i < node->inputs.count; i++) max_work += WORK_PER_INPUT_ELEMENT * (double)inputs[i].count;
  void *state;
  tr_status_t status = tr_kernel_create(&setup, &state);
  if (!status) status = tr_kernel_run_once(&setup, state, max_work, inputs, outputs);
  tr_kernel_destroy(setup.def, state);
  bool succeeded = !status;
  tr_status_free(status);
  return succeeded;
}

bool tr_kernel_may_wait(const tr_node_t *node) { return ((const tr_kernel_def_t *)node->op->kernel)->start; }
