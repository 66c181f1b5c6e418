// A checkpoint's provenance: the graph, the weights, the feeds and the nodes that made it. Each checkpoint holds this
// record, so that a different job does not resume from it by mistake.
//
// The record is a list of facts, such as ("feed 'rate'", "0.5"), sorted by subject. Large values appear as FarmHash
// fingerprints. Later releases compare the facts that they compute with the stored ones, so their form must not change.
#pragma once

#include "graph/passes/prune.h"
#include "io/files/files.h"
#include "master/session.h"
#include "proto/jobs.pb-c.h"

typedef struct {
  const char *subject;
  const char *value;
  bool is_readable;  // Whether the value is plain text, which an error message may quote.
} tr_fact_t;

// Start from a zeroed one with `arena` set. The caller guards the arena while facts are added.
typedef struct {
  tr_arena_t *arena;
  TR_VECTOR(tr_fact_t) facts;
} tr_provenance_t;

// Returns the subject of a fact, such as "feed 'rate'", in the guarded `arena`.
static inline const char *tr_fact_subject(tr_arena_t *arena, const char *kind, const char *name) {
  return tr_arena_printf(arena, "%s '%s'", kind, name);
}

// Adds a fact for each node and function. The order of nodes, functions, control inputs and map entries does not affect
// the facts. This sorts the graph's maps in place.
tr_status_t tr_provenance_add_graph(tr_provenance_t *provenance, Tensorflow__GraphDef *graph);

// Adds a fact for the checkpoint at `prefix`, from which the job's model is restored.
tr_status_t tr_provenance_add_weights(tr_provenance_t *provenance, const tr_files_t *files, const char *prefix);

// Adds a fact for a checkpoint that only the tasks read, and that is therefore known by its prefix. It borrows that.
void tr_provenance_add_shared_weights(tr_provenance_t *provenance, const char *prefix);

// Adds the feeds, the init nodes, the step nodes and the side effects of reports, which completes the record. `step` is
// the signature of a step, and `feeds` has the values of its feeds.
tr_status_t tr_provenance_add_run(tr_provenance_t *provenance, const Tryst__V1__JobSpec *spec,
                                  const tr_session_t *session, const tr_signature_t *step, const tr_tensor_t *feeds);

// Gives the record as a checkpoint holds it: a matrix of strings, with a row of subject and value for each fact.
tr_status_t tr_provenance_to_tensor(const tr_provenance_t *provenance, tr_tensor_t *out_record);

// Fails if the stored `record` has other facts. The error lists the first few differences.
tr_status_t tr_provenance_compare(const tr_provenance_t *provenance, const tr_tensor_t *record);
