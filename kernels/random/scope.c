#include "kernels/random/scope.h"

#include "base/alloc.h"

typedef struct {
  tr_entry_t entry;
  tr_learned_unigrams_t unigrams;
} learned_t;

void tr_random_states_deinit(tr_random_states_t *states) {
  for (tr_entry_t *entry = tr_table_next(&states->unigrams, NULL), *next; entry; entry = next) {
    next = tr_table_next(&states->unigrams, entry);
    tr_tensor_release(&((learned_t *)entry)->unigrams.nodes);
    tr_free(entry);
  }
  tr_table_deinit(&states->unigrams);
  tr_counter_table_deinit(&states->positions);
}

static uint64_t name_in(const tr_random_scope_t *scope, const tr_generator_t *generator) {
  uint64_t name[] = {scope->key, (uintptr_t)generator};
  return tr_str_hash(TR_KEY_OF(name));
}

tr_learned_unigrams_t *tr_random_scope_unigrams(const tr_random_scope_t *scope, const tr_generator_t *generator) {
  tr_random_states_t *states = scope->states;
  uint64_t name = name_in(scope, generator);
  tr_lock(&states->mutex);
  learned_t *learned = (learned_t *)tr_table_find(&states->unigrams, name);
  if (!learned && (learned = TR_NEW(learned_t))) tr_table_insert(&states->unigrams, &learned->entry, name);
  tr_unlock(&states->mutex);
  return learned ? &learned->unigrams : NULL;
}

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
  const tr_random_scope_t *scope = context->random_scope;
  if (generator->is_seeded && scope) {
    TR_TRY(tr_counter_table_add(&scope->states->positions, name_in(scope, generator), blocks, &used));
  } else if (generator->counter_name) {
    TR_TRY(tr_counter_table_add(tr_resources_counters(context->resources), generator->counter_name, blocks, &used));
  } else {
    used = atomic_fetch_add_explicit(&generator->blocks_used, blocks, memory_order_relaxed);
  }
  *out_philox = tr_philox_skip(generator->origin, used);
  return TR_OK;
}
