#include "services/jobs/saver.h"

#include <inttypes.h>

static void release_save(tr_saver_t *saver) {
  tr_temp_file_deinit(&saver->file);
  saver->file = (tr_temp_file_t){0};
  tr_encoder_destroy(saver->encoder);
  saver->encoder = NULL;
  tr_tensor_release(&saver->indexes);
}

void tr_saver_deinit(tr_saver_t *saver) {
  release_save(saver);
  tr_prepared_graph_release(&saver->iterator_snapshots);
  tr_prepared_graph_release(&saver->other_snapshots);
  tr_chain_deinit(&saver->background);
  tr_status_free(saver->failure);
}

static const tr_files_t *files_of(const tr_saver_t *saver) { return &saver->checkpoints->folder.files; }
static int32_t shard_count(const tr_saver_t *saver) { return saver->checkpoints->state.shards.count; }

static tr_status_t run(tr_saver_t *saver, tr_chain_t *chain, tr_signature_t signature, const tr_tensor_t *feeds,
                       tr_status_t (*next)(void *saver)) {
  return tr_chain_run_signature(chain, saver->checkpoints->session, signature, feeds, (tr_continuation_t){next, saver});
}

// Data file 0 has the record, and the others are the shards of the tasks.
static tr_status_t create_file(tr_saver_t *saver, int32_t number) {
  tr_temp_file_deinit(&saver->file);
  return tr_shard_create(files_of(saver), tr_str(saver->prefix.text), number, shard_count(saver) + 1, &saver->file);
}

static tr_status_t begin_encoded_file(tr_saver_t *saver, int32_t number) {
  if (!(saver->encoder = tr_encoder_create())) return tr_out_of_memory();
  return create_file(saver, number);
}

static tr_status_t end_encoded_file(tr_saver_t *saver, int32_t number) {
  TR_TRY(tr_encoder_drain(saver->encoder, files_of(saver), &saver->file));
  TR_TRY(tr_shard_publish(files_of(saver), &saver->file));
  TR_AUTO_BUF index = {0};
  TR_TRY(tr_encoder_index(saver->encoder, &index));
  tr_encoder_destroy(saver->encoder);
  saver->encoder = NULL;
  return tr_tensor_set_string(&saver->indexes, number, tr_buf_str(&index));
}

// Consumes `status`. A file that is there already is from an earlier attempt's task, and a retry removes it.
static void end_writing(tr_saver_t *saver, tr_status_t status) {
  release_save(saver);
  if (tr_status_code(status) == TR_ALREADY_EXISTS) {
    tr_status_t conflict = status;
    status = tr_error(TR_ABORTED, "%s", tr_status_message(conflict));
    tr_status_free(conflict);
  }
  status = tr_status_annotate(status, "saving the checkpoint of step %" PRId64, saver->step);
  tr_lock(&saver->mutex);
  void (*on_idle)(void *, tr_status_t) = saver->on_idle;
  saver->on_idle = NULL;
  saver->is_writing = false;
  if (!on_idle) saver->failure = status;
  atomic_store_explicit(&saver->has_failed, saver->failure != TR_OK, memory_order_relaxed);
  tr_unlock(&saver->mutex);
  if (on_idle) on_idle(saver->context, status);
}

// Returns once the piece before has been written, with its failure.
static tr_status_t await_append(tr_saver_t *saver) {
  tr_lock(&saver->append_mutex);
  tr_status_t status = saver->append_failure;
  saver->append_failure = TR_OK;
  tr_unlock(&saver->append_mutex);
  return status;
}

static void fail_in_background(tr_chain_t *chain, tr_status_t status) {
  tr_saver_t *saver = TR_CONTAINER_OF(chain, tr_saver_t, background);
  tr_status_free(await_append(saver));
  end_writing(saver, status);
}

void tr_saver_await(tr_saver_t *saver, void (*on_idle)(void *context, tr_status_t status)) {
  tr_lock(&saver->mutex);
  bool is_idle = !saver->is_writing;
  tr_status_t status = saver->failure;
  saver->failure = TR_OK;
  if (!is_idle) saver->on_idle = on_idle;
  tr_unlock(&saver->mutex);
  if (is_idle) on_idle(saver->context, status);
}

static tr_status_t commit(tr_saver_t *saver) {
  tr_checkpoints_t *checkpoints = saver->checkpoints;
  TR_TRY(begin_encoded_file(saver, 0));
  TR_TRY(tr_checkpoint_record_write(&checkpoints->state, &checkpoints->provenance, saver->encoder));
  TR_TRY(end_encoded_file(saver, 0));
  TR_TRY(tr_claim_check(files_of(saver), &checkpoints->folder.claim));
  TR_TRY(tr_shards_commit(files_of(saver), tr_str(saver->prefix.text), &saver->indexes, checkpoints->aliases.items,
                          checkpoints->aliases.count));
  TR_TRY(tr_checkpoint_folder_prune(&checkpoints->folder, checkpoints->spec->checkpoint->keep));
  saver->saved(saver->context, saver->prefix.text);
  end_writing(saver, TR_OK);
  return TR_OK;
}

static tr_status_t keep_index(tr_saver_t *saver, int32_t shard, const tr_tensor_t *index) {
  TR_REQUIRE(index->dtype == TR_STRING && index->count == 1, "a task has not given the index of its shard");
  return tr_tensor_set_string(&saver->indexes, shard + 1, tr_tensor_string(index, 0));
}

// A task that has a folder of the same name, but on a disk of its own, would otherwise go unnoticed until the restore.
static tr_status_t check_visible(const tr_saver_t *saver, int32_t shard) {
  const tr_checkpoints_t *checkpoints = saver->checkpoints;
  tr_status_t status = tr_shard_find(files_of(saver), tr_str(saver->prefix.text), shard + 1, shard_count(saver) + 1);
  if (tr_status_code(status) != TR_NOT_FOUND) return status;
  tr_status_free(status);
  int32_t task = checkpoints->state.shards.items[shard].task;
  return tr_error(TR_FAILED_PRECONDITION,
                  "the master does not see the shard that %s has written to '%s'; all must see the same folder there, "
                  "or a local one must be given without --shared-checkpoint",
                  tr_cluster_view_task(tr_session_view(checkpoints->session), task)->name, checkpoints->folder.path);
}

static tr_status_t after_tasks_wrote(void *context) {
  tr_saver_t *saver = context;
  const tr_tensor_t *index = tr_chain_fetched(&saver->background);
  for (int32_t shard = 0; shard < shard_count(saver); shard++) {
    if (tr_checkpoints_shard_is_stock(saver->checkpoints, shard)) continue;
    TR_TRY(keep_index(saver, shard, index++));
    TR_TRY(check_visible(saver, shard));
  }
  return commit(saver);
}

static tr_status_t have_tasks_write(void *context) {
  tr_saver_t *saver = context;
  TR_AUTO_TENSOR prefix = {0};
  TR_TRY(tr_tensor_of_string(tr_str(saver->prefix.text), &prefix));
  TR_AUTO_BUF feeds = {0};
  TR_AUTO_BUF fetches = {0};
  TR_AUTO_BUF values = {0};  // They borrow from `prefix`.
  for (int32_t shard = 0; shard < shard_count(saver); shard++) {
    if (tr_checkpoints_shard_is_stock(saver->checkpoints, shard)) continue;
    tr_buf_append(&feeds, &saver->checkpoints->graph.shards[shard].prefix, sizeof(char *));
    tr_buf_append(&fetches, &saver->checkpoints->graph.shards[shard].write, sizeof(char *));
    tr_buf_append(&values, &prefix, sizeof prefix);
  }
  if (feeds.failed || fetches.failed || values.failed) return tr_out_of_memory();
  return run(saver, &saver->background, (tr_signature_t){tr_names_in(&feeds), .fetches = tr_names_in(&fetches)},
             (const tr_tensor_t *)values.data, after_tasks_wrote);
}

static tr_status_t write_piece(void *context);

static tr_status_t fetch_piece(tr_saver_t *saver) {
  tr_names_t fetches = {saver->checkpoints->graph.shards[saver->shard].next_piece, 2};
  return run(saver, &saver->background, (tr_signature_t){.fetches = fetches}, NULL, write_piece);
}

static tr_status_t relay_next_shard(void *context) {
  tr_saver_t *saver = context;
  while (saver->shard < shard_count(saver) && tr_checkpoints_shard_is_stock(saver->checkpoints, saver->shard))
    saver->shard++;
  if (saver->shard == shard_count(saver)) return commit(saver);
  TR_TRY(create_file(saver, saver->shard + 1));
  return fetch_piece(saver);
}

static tr_status_t append_piece(tr_saver_t *saver, const tr_tensor_t *bytes) {
  return tr_temp_file_append(files_of(saver), &saver->file, (tr_str_t){tr_tensor_data(bytes), (size_t)bytes->count});
}

// The next piece travels while this one is written. Whatever the chain does next waits for that in await_append, so the
// saver stays alive.
static tr_status_t fetch_and_append(tr_saver_t *saver) {
  TR_CLEANUP(tr_fetched_deinit) tr_buf_t fetched = {0};
  tr_chain_take_fetched(&saver->background, &fetched);
  tr_lock(&saver->append_mutex);
  tr_status_t status = fetch_piece(saver);
  if (!status) saver->append_failure = append_piece(saver, (const tr_tensor_t *)fetched.data);
  tr_unlock(&saver->append_mutex);
  return status;
}

static tr_status_t write_piece(void *context) {
  tr_saver_t *saver = context;
  const tr_tensor_t *bytes = tr_chain_fetched(&saver->background);
  TR_TRY(await_append(saver));
  TR_REQUIRE(bytes->dtype == TR_UINT8, "a task has not given the bytes of its shard");
  TR_TRY(keep_index(saver, saver->shard, &bytes[1]));
  if (!tr_tensor_string(&bytes[1], 0).size) return fetch_and_append(saver);
  TR_TRY(append_piece(saver, bytes));
  TR_TRY(tr_shard_publish(files_of(saver), &saver->file));
  saver->shard++;
  return relay_next_shard(saver);
}

static tr_status_t start_writing(void *context) {
  tr_saver_t *saver = context;
  tr_lock(&saver->mutex);
  saver->is_writing = true;
  tr_unlock(&saver->mutex);
  saver->shard = 0;
  saver->background.options = saver->chain->options;
  saver->background.options.fail = fail_in_background;
  bool is_shared = tr_checkpoints_are_shared(saver->checkpoints);
  tr_chain_continue(&saver->background, (tr_continuation_t){is_shared ? have_tasks_write : relay_next_shard, saver});
  return saver->then.run(saver->then.context);
}

static tr_status_t prepare_snapshots(tr_saver_t *saver, bool of_iterators, tr_prepared_graph_t **out_prepared) {
  const tr_checkpoints_t *checkpoints = saver->checkpoints;
  TR_AUTO_BUF targets = {0};
  for (int32_t i = 0; i < checkpoints->state.resources.count; i++) {
    const tr_saved_resource_t *resource = &checkpoints->state.resources.items[i];
    if ((resource->form == TR_SAVED_ITERATOR) == of_iterators)
      tr_checkpoints_add_target(checkpoints, resource->shard, checkpoints->graph.resources[i].snapshot, &targets);
  }
  for (int32_t i = 0; !of_iterators && i < shard_count(saver); i++)
    tr_checkpoints_add_target(checkpoints, i, checkpoints->graph.shards[i].snapshot, &targets);
  TR_TRY(tr_buf_status(&targets));
  if (!targets.size) return TR_OK;
  tr_prepared_graph_spec_t spec = {.signature.targets = tr_names_in(&targets)};
  return tr_master_prepare_graph(saver->chain->options.master, checkpoints->session, &spec, out_prepared);
}

tr_status_t tr_saver_prepare(tr_saver_t *saver) {
  TR_TRY(prepare_snapshots(saver, true, &saver->iterator_snapshots));
  return prepare_snapshots(saver, false, &saver->other_snapshots);
}

static tr_status_t take_snapshots(tr_saver_t *saver, tr_prepared_graph_t *prepared, tr_status_t (*next)(void *saver)) {
  return prepared ? tr_chain_run(saver->chain, prepared, NULL, (tr_continuation_t){next, saver}) : next(saver);
}

static tr_status_t save_stock_tasks(void *context);

static tr_status_t write_variable(void *context) {
  tr_saver_t *saver = context;
  const char *key = saver->checkpoints->state.resources.items[saver->variable++].keys[0];
  TR_TRY(tr_encoder_add(saver->encoder,
                        &(tr_bundle_item_t){.name = tr_str(key), .tensor = tr_chain_fetched(saver->chain)}));
  TR_TRY(tr_encoder_drain(saver->encoder, files_of(saver), &saver->file));
  return save_stock_tasks(saver);
}

static tr_status_t fetch_variable_if_set(void *context) {
  tr_saver_t *saver = context;
  const tr_tensor_t *is_set = tr_chain_fetched(saver->chain);
  if (is_set->dtype == TR_BOOL && is_set->count == 1 && tr_tensor_int(is_set, 0)) {
    tr_names_t value = {&saver->checkpoints->graph.resources[saver->variable].value, 1};
    return run(saver, saver->chain, (tr_signature_t){.fetches = value}, NULL, write_variable);
  }
  saver->variable++;
  return save_stock_tasks(saver);
}

static tr_status_t save_stock_tasks(void *context) {
  tr_saver_t *saver = context;
  const tr_checkpoints_t *checkpoints = saver->checkpoints;
  for (; saver->shard < shard_count(saver); saver->shard++, saver->variable = 0) {
    if (!tr_checkpoints_shard_is_stock(checkpoints, saver->shard)) continue;
    if (!saver->encoder) TR_TRY(begin_encoded_file(saver, saver->shard + 1));
    for (; saver->variable < checkpoints->state.variable_count; saver->variable++) {
      if (checkpoints->state.resources.items[saver->variable].shard != saver->shard) continue;
      tr_names_t is_set = {&checkpoints->graph.resources[saver->variable].is_set, 1};
      return run(saver, saver->chain, (tr_signature_t){.fetches = is_set}, NULL, fetch_variable_if_set);
    }
    TR_TRY(end_encoded_file(saver, saver->shard + 1));
  }
  return take_snapshots(saver, saver->other_snapshots, start_writing);
}

// An iterator that works ahead may change any other state. It pauses with its snapshot, so the iterators go first.
tr_status_t tr_saver_save(tr_saver_t *saver, int64_t step, tr_continuation_t then) {
  saver->step = step;
  saver->then = then;
  saver->shard = saver->variable = 0;
  TR_TRY(tr_checkpoint_folder_prefix(&saver->checkpoints->folder, step, &saver->prefix));
  TR_TRY(tr_tensor_create(NULL, TR_STRING, TR_SHAPE(shard_count(saver) + 1), &saver->indexes));
  return take_snapshots(saver, saver->iterator_snapshots, save_stock_tasks);
}
