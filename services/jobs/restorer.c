#include "services/jobs/restorer.h"

enum { PIECE_SIZE = 4 << 20 };

static void close_stream(tr_restorer_t *restorer) {
  tr_bundle_stream_close(restorer->stream);
  restorer->stream = NULL;
}

void tr_restorer_deinit(tr_restorer_t *restorer) {
  close_stream(restorer);
  tr_buf_deinit(&restorer->names);
}

static tr_status_t run(tr_restorer_t *restorer, tr_signature_t signature, const tr_tensor_t *feeds,
                       tr_status_t (*next)(void *restorer)) {
  return tr_chain_run_signature(restorer->chain, restorer->checkpoints->session, signature, feeds,
                                (tr_continuation_t){next, restorer});
}

static tr_status_t run_targets(tr_restorer_t *restorer, tr_status_t (*next)(void *restorer)) {
  TR_TRY(tr_buf_status(&restorer->names));
  tr_names_t targets = tr_names_in(&restorer->names);
  restorer->names.size = 0;
  return run(restorer, (tr_signature_t){.targets = targets}, NULL, next);
}

static tr_status_t finish(void *context) {
  tr_restorer_t *restorer = context;
  tr_bundle_close(restorer->checkpoints->latest);
  restorer->checkpoints->latest = NULL;
  return restorer->then.run(restorer->then.context);
}

static void add_restore_targets(tr_restorer_t *restorer, bool of_iterators) {
  const tr_checkpoints_t *checkpoints = restorer->checkpoints;
  for (int32_t i = 0; i < checkpoints->state.resources.count; i++) {
    const tr_saved_resource_t *resource = &checkpoints->state.resources.items[i];
    if ((resource->form == TR_SAVED_ITERATOR) == of_iterators)
      tr_checkpoints_add_target(checkpoints, resource->shard, checkpoints->graph.resources[i].restore,
                                &restorer->names);
  }
}

// An iterator's functions may use any other state, and some of them run while it is restored.
static tr_status_t restore_iterators(void *restorer) {
  add_restore_targets(restorer, true);
  return run_targets(restorer, finish);
}

static tr_status_t restore_the_rest(tr_restorer_t *restorer) {
  const tr_checkpoints_t *checkpoints = restorer->checkpoints;
  add_restore_targets(restorer, false);
  for (int32_t i = 0; i < checkpoints->state.shards.count; i++)
    tr_checkpoints_add_target(checkpoints, i, checkpoints->graph.shards[i].advance_streams, &restorer->names);
  return run_targets(restorer, restore_iterators);
}

static tr_status_t relay_next(void *context);

// A stock task has no ops that take pieces.
static tr_status_t assign_whole(tr_restorer_t *restorer, const tr_saved_resource_t *variable,
                                const tr_resource_nodes_t *nodes) {
  TR_AUTO_TENSOR value = {0};
  TR_TRY(tr_bundle_read(restorer->checkpoints->latest, tr_str(variable->keys[0]), tr_str(""), variable->dtypes[0],
                        &value));
  restorer->resource++;
  return run(restorer, (tr_signature_t){.feeds = {&nodes->new_value, 1}, .targets = {&nodes->restore, 1}}, &value,
             relay_next);
}

typedef struct {
  tr_tensor_t feeds[TR_PIECE_FEED_COUNT];
} piece_t;

static void deinit_piece(piece_t *piece) {
  for (int i = 0; i < TR_PIECE_FEED_COUNT; i++) tr_tensor_release(&piece->feeds[i]);
}

static tr_status_t send_piece(tr_restorer_t *restorer, const tr_saved_resource_t *resource,
                              const tr_piece_sink_t *sink) {
  tr_str_t key = tr_str(resource->keys[restorer->part]);
  if (!restorer->stream) {
    TR_TRY(tr_bundle_stream_open(restorer->checkpoints->latest, key, tr_str(""), resource->dtypes[restorer->part],
                                 &restorer->stream));
  }
  TR_CLEANUP(deinit_piece) piece_t piece = {0};
  int64_t first;
  bool is_last;
  TR_TRY(tr_bundle_stream_next(restorer->stream, PIECE_SIZE, &first, &piece.feeds[TR_PIECE_VALUES], &is_last));
  TR_TRY(tr_tensor_of_string(key, &piece.feeds[TR_PIECE_NAME]));
  tr_shape_t shape = tr_bundle_stream_shape(restorer->stream);
  TR_TRY(tr_tensor_create(NULL, TR_INT64, TR_SHAPE(shape.rank), &piece.feeds[TR_PIECE_SHAPE]));
  memcpy(tr_tensor_data(&piece.feeds[TR_PIECE_SHAPE]), shape.dims, (size_t)shape.rank * sizeof(int64_t));
  piece.feeds[TR_PIECE_FIRST] = tr_tensor_scalar(TR_INT64, &first);
  if (is_last) {
    close_stream(restorer);
    restorer->part = (restorer->part + 1) % resource->key_count;
    restorer->resource += restorer->part == 0;
  }
  return run(restorer, (tr_signature_t){.feeds = {sink->feeds, TR_PIECE_FEED_COUNT}, .targets = {&sink->target, 1}},
             piece.feeds, relay_next);
}

// Sends the next values that a task does not read itself.
static tr_status_t relay_next(void *context) {
  tr_restorer_t *restorer = context;
  const tr_checkpoints_t *checkpoints = restorer->checkpoints;
  for (; restorer->resource < checkpoints->state.resources.count; restorer->resource++) {
    const tr_saved_resource_t *resource = &checkpoints->state.resources.items[restorer->resource];
    const tr_resource_nodes_t *nodes = &checkpoints->graph.resources[restorer->resource];
    if (tr_checkpoints_shard_is_stock(checkpoints, resource->shard)) {
      if (resource->is_restored && tr_saved_is_variable(resource)) return assign_whole(restorer, resource, nodes);
    } else if (nodes->sinks[0].target) {
      return send_piece(restorer, resource, &nodes->sinks[restorer->part]);
    }
  }
  return restore_the_rest(restorer);
}

static tr_status_t clear(void *context) {
  tr_restorer_t *restorer = context;
  const tr_checkpoints_t *checkpoints = restorer->checkpoints;
  TR_TRY(tr_checkpoints_check_tasks(checkpoints));
  if (!checkpoints->latest) return finish(restorer);
  for (int32_t i = 0; i < checkpoints->state.resources.count; i++)
    tr_checkpoints_add_target(checkpoints, checkpoints->state.resources.items[i].shard,
                              checkpoints->graph.resources[i].clear, &restorer->names);
  return run_targets(restorer, relay_next);
}

tr_status_t tr_restorer_run(tr_restorer_t *restorer, tr_continuation_t then) {
  restorer->then = then;
  return run(restorer, (tr_signature_t){.targets = restorer->checkpoints->probes}, NULL, clear);
}
