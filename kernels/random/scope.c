#include "kernels/random/scope.h"

void tr_generator_init(const tr_node_t *node, tr_generator_t *generator) {
  int64_t seed = tr_attr_int(node, "seed");
  int64_t seed2 = tr_attr_int(node, "seed2");
  generator->origin = tr_philox_seeded(seed, seed2);
  generator->is_seeded = seed || seed2;
  const tr_attr_t *counter_name = tr_node_optional_attr(node, TR_COUNTER_ATTR, TR_ATTR_KIND(I));
  if (counter_name) generator->counter_name = (uint64_t)counter_name->i;
}

tr_status_t tr_generator_reserve(tr_generator_t *generator, const tr_context_t *context, uint64_t blocks,
                                 tr_philox_t *out_philox) {
  uint64_t used = 0;
  if (generator->is_seeded && context->random_scope) {
    uint64_t name[] = {context->random_scope->key, (uintptr_t)generator};
    TR_TRY(tr_counters_add(context->random_scope->positions, tr_str_hash(TR_KEY_OF(name)), blocks, &used));
  } else if (generator->counter_name) {
    TR_TRY(tr_counters_add(tr_resources_counters(context->resources), generator->counter_name, blocks, &used));
  } else {
    used = atomic_fetch_add_explicit(&generator->blocks_used, blocks, memory_order_relaxed);
  }
  *out_philox = tr_philox_skip(generator->origin, used);
  return TR_OK;
}
