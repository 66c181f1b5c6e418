#include "services/jobs/checkpoint_record.h"

#include <stdio.h>

#include "graph/function_search.h"
#include "graph/graph_def.h"
#include "services/jobs/checkpoint_graph.h"

#define VARIABLES_KEY "_tryst_variables"  // No node's name starts with an underscore.
#define RESOURCES_KEY "_tryst_resources"
#define PROVENANCE_KEY "_tryst_job"

static tr_status_t write_tensor(tr_encoder_t *encoder, const char *key, const tr_tensor_t *tensor) {
  return tr_encoder_add(encoder, &(tr_bundle_item_t){.name = tr_str(key), .tensor = tensor});
}

static tr_status_t write_descriptions(tr_encoder_t *encoder, const char *key, const tr_saved_state_t *state,
                                      int32_t begin, int32_t end) {
  TR_AUTO_TENSOR list = {0};
  TR_TRY(tr_tensor_create(NULL, TR_STRING, TR_SHAPE(end - begin), &list));
  for (int32_t i = begin; i < end; i++)
    TR_TRY(tr_tensor_set_string(&list, i - begin, tr_str(state->resources.items[i].description)));
  return write_tensor(encoder, key, &list);
}

tr_status_t tr_checkpoint_record_write(const tr_saved_state_t *state, const tr_provenance_t *provenance,
                                       tr_encoder_t *encoder) {
  TR_TRY(write_descriptions(encoder, VARIABLES_KEY, state, 0, state->variable_count));
  TR_TRY(write_descriptions(encoder, RESOURCES_KEY, state, state->variable_count, state->resources.count));
  TR_AUTO_TENSOR facts = {0};
  TR_TRY(tr_provenance_to_tensor(provenance, &facts));
  return write_tensor(encoder, PROVENANCE_KEY, &facts);
}

void tr_checkpoint_record_deinit(tr_checkpoint_record_t *record) {
  tr_tensor_release(&record->descriptions);
  tr_tensor_release(&record->provenance);
  tr_tensor_release(&record->streams);
}

static tr_status_t read_strings(tr_bundle_reader_t *reader, const char *key, tr_tensor_t *out_strings) {
  return tr_bundle_read(reader, tr_str(key), tr_str(""), TR_STRING, out_strings);
}

static tr_status_t compare_variables(tr_bundle_reader_t *reader, const char *prefix, const tr_saved_state_t *state) {
  TR_AUTO_TENSOR saved = {0};
  TR_TRY(read_strings(reader, VARIABLES_KEY, &saved));
  for (int64_t i = 0; i < TR_MAX(saved.count, state->variable_count); i++) {
    tr_str_t there = i < saved.count ? tr_tensor_string(&saved, i) : tr_str("no more");
    const char *here = i < state->variable_count ? state->resources.items[i].description : "no more";
    if (tr_str_is(there, here)) continue;
    return tr_error(TR_FAILED_PRECONDITION, "'%s' is of other variables: it has %.*s where the graph has %s", prefix,
                    TR_STR_ARGS(there), here);
  }
  return TR_OK;
}

static tr_status_t read_streams(tr_bundle_reader_t *reader, tr_tensor_t *out_streams) {
  TR_AUTO_BUF rows = {0};
  for (int32_t shard = 0; shard < tr_bundle_shard_count(reader); shard++) {
    char key[64];
    snprintf(key, sizeof key, TR_STREAMS_KEY_FORMAT, shard);
    if (!tr_bundle_has(reader, tr_str(key))) continue;
    TR_AUTO_TENSOR positions = {0};
    TR_TRY(tr_bundle_read(reader, tr_str(key), tr_str(""), TR_UINT64, &positions));
    tr_buf_append(&rows, tr_tensor_data(&positions), (size_t)(positions.count / 2) * sizeof(uint64_t[2]));
  }
  TR_TRY(tr_buf_status(&rows));
  if (!rows.size) return TR_OK;
  TR_TRY(tr_tensor_create(NULL, TR_UINT64, TR_SHAPE((int64_t)(rows.size / sizeof(uint64_t[2])), 2), out_streams));
  memcpy(tr_tensor_data(out_streams), rows.data, rows.size);
  return TR_OK;
}

// The same job has other resources only if their nodes were placed differently, or if it has left some out before.
static tr_status_t compare_resources(const tr_tensor_t *saved, const char *prefix, const tr_saved_state_t *state) {
  for (int32_t i = state->variable_count; i < state->resources.count; i++) {
    const char *description = state->resources.items[i].description;
    int64_t position = i - state->variable_count;
    if (position < saved->count && tr_str_is(tr_tensor_string(saved, position), description)) continue;
    return tr_error(TR_FAILED_PRECONDITION, "'%s' lacks the state of %s; with --resume, that starts afresh", prefix,
                    description);
  }
  return TR_OK;
}

tr_status_t tr_checkpoint_record_read(tr_bundle_reader_t *reader, const char *prefix, const tr_saved_state_t *state,
                                      const tr_provenance_t *provenance, bool accepts_other_jobs,
                                      tr_checkpoint_record_t *out_record) {
  TR_TRY(compare_variables(reader, prefix, state));
  out_record->has_only_variables = !tr_bundle_has(reader, tr_str(RESOURCES_KEY));
  if (out_record->has_only_variables) return TR_OK;
  TR_TRY(read_strings(reader, RESOURCES_KEY, &out_record->descriptions));
  TR_TRY(read_strings(reader, PROVENANCE_KEY, &out_record->provenance));
  TR_TRY(read_streams(reader, &out_record->streams));
  tr_status_t difference = tr_provenance_compare(provenance, &out_record->provenance);
  out_record->is_of_another_job = difference != TR_OK;
  if (accepts_other_jobs) {
    tr_status_free(difference);
    return TR_OK;
  }
  TR_TRY(tr_status_annotate(difference,
                            "'%s' is of another job, so choose another folder or go on from it with --resume", prefix));
  return compare_resources(&out_record->descriptions, prefix, state);
}

typedef struct {
  const tr_session_t *session;
  const tr_graph_t *init;
  tr_arena_t *arena;
  tr_index_t changed;  // The subjects of the job's facts that the checkpoint lacks, or has another value for.
} comparison_t;

static void find_changes(comparison_t *comparison, const tr_provenance_t *provenance, const tr_tensor_t *stored) {
  tr_index_t rows = {0};
  for (int32_t i = 0; i + 1 < TR_MIN(stored->count, INT32_MAX); i += 2)
    tr_index_add(&rows, comparison->arena, tr_tensor_string(stored, i), i);
  for (int32_t i = 0; i < provenance->facts.count; i++) {
    const tr_fact_t *fact = &provenance->facts.items[i];
    int32_t row = tr_index_get(&rows, tr_str(fact->subject));
    if (row < 0 || !tr_str_is(tr_tensor_string(stored, row + 1), fact->value))
      tr_index_add(&comparison->changed, comparison->arena, tr_str(fact->subject), 0);
  }
}

static bool has_changed(const comparison_t *comparison, const char *kind, const char *name) {
  return tr_index_get(&comparison->changed, tr_str(tr_fact_subject(comparison->arena, kind, name))) >= 0;
}

// Returns the ids, in the session's graph, of a node and of the init nodes that take it as an input.
static tr_ints_t find_users(const comparison_t *comparison, const tr_node_t *declaration) {
  tr_ints_t users = {0};
  TR_PUSH(comparison->arena, &users, declaration->id);
  for (int32_t id = 0; id < comparison->init->nodes.count; id++) {
    const tr_node_t *node = tr_graph_node(comparison->init, id);
    for (int i = 0; i < node->inputs.count; i++) {
      if (strcmp(tr_graph_input_node(comparison->init, node, i)->name, declaration->name) != 0) continue;
      int32_t user = tr_session_find_node(comparison->session, tr_str(node->name));
      if (user >= 0) TR_PUSH(comparison->arena, &users, user);
    }
  }
  return users;
}

static bool is_made_alike(const comparison_t *comparison, const tr_node_t *declaration) {
  const tr_graph_t *graph = tr_session_graph(comparison->session);
  tr_function_search_t search = {graph->library, .arena = comparison->arena};
  tr_index_t seen = {0};
  for (tr_ints_t pending = find_users(comparison, declaration); pending.count;) {
    const tr_node_t *node = tr_graph_node(graph, pending.items[--pending.count]);
    if (tr_index_get(&seen, tr_str(node->name)) >= 0) continue;
    tr_index_add(&seen, comparison->arena, tr_str(node->name), 0);
    if (has_changed(comparison, "node", node->name) || has_changed(comparison, "feed", node->name)) return false;
    tr_function_search_add(&search, node->op_name, node->attrs.items, (size_t)node->attrs.count);
    for (int i = 0; i < node->inputs.count; i++) TR_PUSH(comparison->arena, &pending, node->inputs.items[i].node);
  }
  tr_function_search_finish(&search);
  for (int32_t i = 0; i < search.functions.count; i++) {
    if (has_changed(comparison, "function", search.functions.items[i]->signature->name)) return false;
  }
  return true;
}

// An iterator that was not initialized is stored without elements.
static bool is_stored(const tr_bundle_reader_t *reader, const tr_saved_resource_t *resource) {
  tr_str_t key = tr_str(resource->keys[0]);
  if (resource->form != TR_SAVED_ITERATOR || !tr_bundle_has(reader, key)) return tr_bundle_has(reader, key);
  int64_t dims[TR_MAX_RANK];
  tr_shape_t shape = {0};
  tr_status_free(tr_bundle_shape(reader, key, TR_VARIANT, dims, &shape));  // Reading it reports any damage.
  return !tr_shape_equal(shape, TR_SHAPE(0));
}

void tr_checkpoint_record_choose(const tr_checkpoint_record_t *record, const tr_bundle_reader_t *reader,
                                 const tr_provenance_t *provenance, const tr_session_t *session, const tr_graph_t *init,
                                 tr_arena_t *arena, tr_saved_state_t *state) {
  comparison_t comparison = {session, init, .arena = arena};
  if (record->is_of_another_job) find_changes(&comparison, provenance, &record->provenance);
  tr_index_t descriptions = {0};
  for (int64_t i = 0; i < record->descriptions.count; i++)
    tr_index_add(&descriptions, arena, tr_tensor_string(&record->descriptions, i), 0);
  for (int32_t i = 0; i < state->resources.count; i++) {
    tr_saved_resource_t *resource = &state->resources.items[i];
    const tr_used_resource_t *declared = &resource->declared;
    bool fits = tr_saved_is_variable(resource) || tr_index_get(&descriptions, tr_str(resource->description)) >= 0;
    bool is_learned = tr_saved_is_variable(resource) || tr_node_is_mutable_table(declared->node) ||
                      declared->kind == TR_STATE_ACCUMULATOR;
    if (fits && record->is_of_another_job && !is_learned)
      fits = !declared->is_in_function && is_made_alike(&comparison, declared->node);
    resource->is_restored = fits && is_stored(reader, resource);
  }
}
