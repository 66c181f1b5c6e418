#include "services/jobs/checkpoints.h"

#include <inttypes.h>

void tr_checkpoints_deinit(tr_checkpoints_t *checkpoints) {
  tr_bundle_close(checkpoints->latest);
  tr_checkpoint_record_deinit(&checkpoints->record);
  tr_checkpoint_folder_release(&checkpoints->folder);
}

tr_status_t tr_checkpoints_open_latest(tr_checkpoints_t *checkpoints) {
  const Tryst__V1__JobSpec *spec = checkpoints->spec;
  const tr_checkpoint_folder_t *folder = &checkpoints->folder;
  TR_TRY(tr_checkpoint_folder_find_latest(folder, &checkpoints->latest_step));
  int64_t step = checkpoints->latest_step;
  if (step == TR_NO_CHECKPOINT) return TR_OK;
  if (spec->steps != TR_ALL_STEPS && step > spec->steps) {
    return tr_error(TR_FAILED_PRECONDITION,
                    "'%s' has a checkpoint of step %" PRId64 ", which is beyond the job's %" PRId64
                    " steps: ask for more, or choose another folder",
                    folder->path, step, spec->steps);
  }
  tr_path_t prefix;
  TR_TRY(tr_checkpoint_folder_prefix(folder, step, &prefix));
  TR_TRY(tr_bundle_open(&folder->files, tr_str(prefix.text), &checkpoints->latest));
  int32_t shard_count = tr_bundle_shard_count(checkpoints->latest);
  for (int32_t i = 0; i < shard_count; i++) TR_TRY(tr_shard_find(&folder->files, tr_str(prefix.text), i, shard_count));
  TR_TRY(tr_checkpoint_record_read(checkpoints->latest, prefix.text, &checkpoints->state, &checkpoints->provenance,
                                   spec->checkpoint->resume, &checkpoints->record));
  bool lacks_state = checkpoints->record.has_only_variables && !spec->checkpoint->resume;
  return tr_status_annotate(tr_state_usage_check_resumable(checkpoints->usage, step != spec->steps, lacks_state),
                            "the job cannot resume from step %" PRId64 " in '%s', as its results would change", step,
                            folder->path);
}

// Chooses what to restore, and gives where the tasks get it from.
static tr_status_t plan_restore(tr_checkpoints_t *checkpoints, tr_restore_source_t *out_source) {
  const Tryst__V1__JobSpec *spec = checkpoints->spec;
  tr_arena_t *arena = checkpoints->provenance.arena;
  tr_graph_t init = {0};
  tr_signature_t signature = {.targets = {(const char *const *)spec->init, (int32_t)spec->n_init}};
  if (checkpoints->record.is_of_another_job && spec->n_init)
    TR_TRY(tr_session_extract(checkpoints->session, &signature, arena, &init));
  tr_checkpoint_record_choose(&checkpoints->record, checkpoints->latest, &checkpoints->provenance, checkpoints->session,
                              &init, arena, &checkpoints->state);
  tr_path_t prefix;
  TR_TRY(tr_checkpoint_folder_prefix(&checkpoints->folder, checkpoints->latest_step, &prefix));
  if (tr_checkpoints_are_shared(checkpoints)) out_source->shared_prefix = tr_arena_strdup(arena, tr_str(prefix.text));
  return TR_OK;
}

tr_status_t tr_checkpoints_set_up(tr_checkpoints_t *checkpoints, tr_session_t *session,
                                  const Tensorflow__FunctionDefLibrary *library, const char *job_id) {
  tr_arena_t *arena = checkpoints->provenance.arena;
  tr_saved_state_t *state = &checkpoints->state;
  checkpoints->session = session;
  checkpoints->latest_step = TR_NO_CHECKPOINT;
  TR_TRY(
      tr_saved_state_find(session, library, checkpoints->usage, checkpoints->spec->checkpoint->resume, arena, state));
  tr_saver_names_find(tr_session_graph(session), state, arena, &checkpoints->aliases);
  if (job_id) {
    TR_TRY(tr_checkpoint_folder_claim(&checkpoints->folder, job_id));
    TR_TRY(tr_checkpoints_open_latest(checkpoints));
  }
  tr_restore_source_t source = {.streams = &checkpoints->record.streams};
  if (checkpoints->latest) TR_TRY(plan_restore(checkpoints, &source));
  TR_TRY(tr_checkpoint_graph_add(session, state, source, arena, &checkpoints->graph));
  const char **probes = TR_ARENA_NEW(arena, const char *, state->shards.count);
  for (int32_t i = 0; i < state->shards.count; i++) probes[i] = checkpoints->graph.shards[i].probe;
  checkpoints->probes = (tr_names_t){probes, state->shards.count};
  return TR_OK;
}

tr_status_t tr_checkpoints_check_tasks(const tr_checkpoints_t *checkpoints) {
  if (checkpoints->spec->checkpoint->resume) return TR_OK;
  return tr_saved_state_check_tasks(&checkpoints->state, checkpoints->session, checkpoints->usage);
}
