#include "services/jobs/saver.h"

#include "base/alloc.h"

enum { MAX_BATCH_BYTES = 256 << 20, BATCHES_PER_BUDGET = 4 };

typedef const tr_saved_variable_t *variable_t;

void tr_saver_deinit(tr_saver_t *saver) {
  tr_bundle_close(saver->reader);
  tr_buf_deinit(&saver->pending);
}

static size_t pending_count(const tr_saver_t *saver) { return saver->pending.size / sizeof(variable_t); }
static const variable_t *batch_of(const tr_saver_t *saver) {
  return (variable_t *)saver->pending.data + saver->batch_start;
}

// Chooses the variables for which `is_set` is true, or all of them if it is NULL.
static tr_status_t choose_variables(tr_saver_t *saver, const tr_tensor_t *is_set) {
  const tr_saved_variables_t *variables = &saver->job_session->variables;
  saver->pending.size = saver->batch_start = saver->batch_end = 0;
  saver->part = 0;
  for (int32_t i = 0; i < variables->count; i++) {
    variable_t variable = &variables->items[i];
    if (!is_set || (is_set[i].count == 1 && tr_tensor_int(&is_set[i], 0)))
      tr_buf_append(&saver->pending, &variable, sizeof(variable_t));
  }
  return tr_buf_status(&saver->pending);
}

// Moves on to the next batch. Returns its number of variables, which is zero only if none is left.
static int32_t take_batch(tr_saver_t *saver) {
  double room =
      (double)TR_MIN(tr_memory_limit(saver->job_session->folder.files.memory) / BATCHES_PER_BUDGET, MAX_BATCH_BYTES);
  saver->batch_start = saver->batch_end;
  int32_t count = 0;
  for (; saver->batch_end < pending_count(saver); saver->batch_end++, count++) {
    room -= batch_of(saver)[count]->size;
    if (room < 0 && count) break;
  }
  return count;
}

// The session caches the prepared graph, so the next save finds it ready.
static tr_status_t run(tr_saver_t *saver, tr_signature_t signature, const tr_tensor_t *feeds,
                       tr_status_t (*next)(void *saver)) {
  if (!signature.fetches.count && !signature.targets.count) {
    tr_chain_continue(saver->chain, (tr_continuation_t){next, saver});
    return TR_OK;
  }
  TR_AUTO_PREPARED_GRAPH *prepared = NULL;
  TR_TRY(tr_master_prepare_graph(saver->job_session->master, saver->job_session->session,
                                 &(tr_prepared_graph_spec_t){.signature = signature}, &prepared));
  return tr_chain_run(saver->chain, prepared, feeds, (tr_continuation_t){next, saver});
}

static tr_status_t fetch_batch(tr_saver_t *saver);

static tr_status_t write_batch(void *context) {
  tr_saver_t *saver = context;
  const tr_job_session_t *job_session = saver->job_session;
  int count = (int)(saver->batch_end - saver->batch_start);
  TR_AUTO_FREE tr_bundle_item_t *items = tr_alloc_array((size_t)count + TR_CHECKPOINT_METADATA_COUNT, sizeof *items);
  if (!items) return tr_out_of_memory();
  for (int i = 0; i < count; i++)
    items[i] =
        (tr_bundle_item_t){.name = tr_str(batch_of(saver)[i]->name), .tensor = &tr_chain_fetched(saver->chain)[i]};
  bool is_last = saver->batch_end == pending_count(saver);
  TR_TRY(tr_checkpoint_folder_write(&job_session->folder, saver->step, saver->part++, is_last, items, count));
  if (!is_last) return fetch_batch(saver);
  TR_TRY(tr_checkpoint_folder_prune(&job_session->folder, job_session->spec->checkpoint->keep));
  return saver->then.run(saver->then.context);
}

static tr_status_t fetch_batch(tr_saver_t *saver) {
  int32_t count = take_batch(saver);
  TR_AUTO_FREE const char **names = tr_alloc_array((size_t)count + 1, sizeof *names);
  if (!names) return tr_out_of_memory();
  for (int32_t i = 0; i < count; i++) names[i] = batch_of(saver)[i]->value;
  return run(saver, (tr_signature_t){.fetches = {names, count}}, NULL, write_batch);
}

static tr_status_t fetch_first_batch(void *context) {
  tr_saver_t *saver = context;
  TR_TRY(choose_variables(saver, tr_chain_fetched(saver->chain)));
  return fetch_batch(saver);
}

tr_status_t tr_saver_save(tr_saver_t *saver, int64_t step, tr_continuation_t then) {
  const tr_saved_variables_t *variables = &saver->job_session->variables;
  saver->step = step;
  saver->then = then;
  TR_AUTO_FREE const char **names = tr_alloc_array((size_t)variables->count + 1, sizeof *names);
  if (!names) return tr_out_of_memory();
  for (int32_t i = 0; i < variables->count; i++) names[i] = variables->items[i].is_set;
  return run(saver, (tr_signature_t){.fetches = {names, variables->count}}, NULL, fetch_first_batch);
}

// The values of a batch, and the names that assign them.
typedef struct {
  tr_arena_t arena;
  tr_tensor_t *values;
  const char **feeds;
  const char **targets;
  int32_t count;
} loaded_t;

static void deinit_loaded(loaded_t *loaded) {
  for (int32_t i = 0; i < loaded->count; i++) tr_tensor_release(&loaded->values[i]);
  tr_arena_deinit(&loaded->arena);
}

static tr_status_t load(tr_bundle_reader_t *reader, variable_t variable, loaded_t *loaded) {
  tr_str_t key = tr_str(variable->name);
  if (!tr_bundle_has(reader, key)) return TR_OK;
  TR_TRY(tr_bundle_read(reader, key, tr_str(""), variable->dtype, &loaded->values[loaded->count]));
  loaded->feeds[loaded->count] = variable->new_value;
  loaded->targets[loaded->count++] = variable->assign;
  return TR_OK;
}

static tr_status_t assign_batch(void *context) {
  tr_saver_t *saver = context;
  int32_t count = take_batch(saver);
  if (!count) {
    tr_bundle_close(saver->reader);
    saver->reader = NULL;
    return saver->then.run(saver->then.context);
  }
  TR_CLEANUP(deinit_loaded) loaded_t loaded = {0};
  loaded.values = TR_ARENA_NEW(&loaded.arena, tr_tensor_t, count);
  loaded.feeds = TR_ARENA_NEW(&loaded.arena, const char *, count);
  loaded.targets = TR_ARENA_NEW(&loaded.arena, const char *, count);
  if (!loaded.values || !loaded.feeds || !loaded.targets) return tr_out_of_memory();
  for (int32_t i = 0; i < count; i++) TR_TRY(load(saver->reader, batch_of(saver)[i], &loaded));
  tr_signature_t signature = {.feeds = {loaded.feeds, loaded.count}, .targets = {loaded.targets, loaded.count}};
  return run(saver, signature, loaded.values, assign_batch);
}

tr_status_t tr_saver_restore(tr_saver_t *saver, tr_bundle_reader_t *reader, tr_continuation_t then) {
  saver->reader = reader;
  saver->then = then;
  TR_TRY(choose_variables(saver, NULL));
  return assign_batch(saver);
}
