// What made a checkpoint: the graph, the feeds and the nodes that ran. Each checkpoint holds this record, so that
// another job does not take it for its own.
//
// The record is a list of facts, such as ("feed 'rate'", "0.5"), sorted by subject. Large things appear as FarmHash
// fingerprints. Later releases compare what they compute with what is stored, so the facts' form must not change.
#pragma once

#include "master/session.h"
#include "services/jobs/spec.h"

typedef struct {
  const char *subject;
  const char *value;
  bool is_readable;  // A message may quote the value.
} tr_fact_t;

// Start from a zeroed one, with an arena that is guarded while facts are added.
typedef struct {
  tr_arena_t *arena;
  TR_VECTOR(tr_fact_t) facts;
} tr_provenance_t;

// The order of nodes, functions, control inputs and map entries does not count. This sorts the graph's maps.
tr_status_t tr_provenance_add_graph(tr_provenance_t *provenance, Tensorflow__GraphDef *graph);

// Adds the rest, and completes the record. `step` is the signature of a step, and `feeds` has the values of its feeds.
tr_status_t tr_provenance_add_run(tr_provenance_t *provenance, const Tryst__V1__JobSpec *spec,
                                  const tr_session_t *session, const tr_signature_t *step, const tr_tensor_t *feeds);

// The record as a checkpoint holds it: strings, with a row of subject and value for each fact.
tr_status_t tr_provenance_to_tensor(const tr_provenance_t *provenance, tr_tensor_t *out_record);

// Fails with the first few differences, unless `record` is the same.
tr_status_t tr_provenance_compare(const tr_provenance_t *provenance, const tr_tensor_t *record);
