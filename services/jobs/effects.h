// What a node does to the state that outlives its step, as far as its op and attrs tell.
#pragma once

#include "graph/node.h"

typedef enum {
  TR_STATE_NONE,
  TR_STATE_VARIABLE,  // A checkpoint holds this kind, and none of the later ones.
  TR_STATE_ITERATOR,
  TR_STATE_TABLE,
  TR_STATE_QUEUE,
  TR_STATE_READER,
  TR_STATE_ACCUMULATOR,
  TR_STATE_SEEDED_STREAM,
  TR_STATE_COLLECTIVE,
  TR_STATE_SENT,  // To the global rendezvous.
  TR_STATE_RECEIVED,
  TR_STATE_OTHER,
  TR_STATE_KIND_COUNT,
} tr_state_kind_t;

typedef struct {
  tr_state_kind_t kind;
  bool changes;     // Otherwise it only reads.
  bool only_takes;  // From a queue, so it changes nothing unless another node fills that.
  bool is_random;   // Its results differ from one session to the next.
} tr_effect_t;

// A stateful op that is not known here, such as a plug-in's, is taken to change state of its own. So is a call of a
// function that may be stateful.
tr_effect_t tr_node_effect(const tr_node_t *node);

// Such as "advances an iterator".
const char *tr_state_change_text(tr_state_kind_t kind);
