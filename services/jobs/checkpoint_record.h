// What a checkpoint says about itself, and what a job takes from it as a result.
//
// The record consists of the descriptions of the variables, those of the other resources, and the provenance. In the
// first version of the folder's format it has only the first, and the checkpoint has only variables.
#pragma once

#include "io/checkpoint/encoder.h"
#include "services/jobs/provenance.h"
#include "services/jobs/saved_state.h"

// Adds the record to the master's shard.
tr_status_t tr_checkpoint_record_write(const tr_saved_state_t *state, const tr_provenance_t *provenance,
                                       tr_encoder_t *encoder);

typedef struct {
  bool has_only_variables;
  bool is_of_another_job;
  tr_tensor_t descriptions;  // Of the resources other than variables.
  tr_tensor_t provenance;
  tr_tensor_t streams;  // The positions of all shards' random streams, in rows. Empty if there are none.
} tr_checkpoint_record_t;

void tr_checkpoint_record_deinit(tr_checkpoint_record_t *record);

// Fails if the checkpoint has other variables than `state`, or if another job made it and that is not accepted.
tr_status_t tr_checkpoint_record_read(tr_bundle_reader_t *reader, const char *prefix, const tr_saved_state_t *state,
                                      const tr_provenance_t *provenance, bool accepts_other_jobs,
                                      tr_checkpoint_record_t *out_record);

// Sets `is_restored` for each resource. From another job's checkpoint, an iterator, a queue, a reader or a static table
// is restored only if all that the `init` graph makes it from is the same. Otherwise it would go on with the other
// job's input. `arena` must be guarded.
void tr_checkpoint_record_choose(const tr_checkpoint_record_t *record, const tr_bundle_reader_t *reader,
                                 const tr_provenance_t *provenance, const tr_session_t *session, const tr_graph_t *init,
                                 tr_arena_t *arena, tr_saved_state_t *state);
