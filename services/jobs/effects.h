// A node's side effect: what it does to state that outlives its step, as far as its op and attrs tell.
#pragma once

#include "graph/node.h"

typedef enum {
  TR_STATE_NONE,
  TR_STATE_VARIABLE,  // The only kind that a checkpoint holds.
  TR_STATE_ITERATOR,
  TR_STATE_TABLE,
  TR_STATE_QUEUE,
  TR_STATE_READER,
  TR_STATE_ACCUMULATOR,
  TR_STATE_SEEDED_STREAM,
  TR_STATE_COLLECTIVE,
  TR_STATE_SENT,      // Tensors that were sent to the global rendezvous.
  TR_STATE_RECEIVED,  // Tensors that were received from the global rendezvous.
  TR_STATE_OTHER,
  TR_STATE_KIND_COUNT,
} tr_state_kind_t;

typedef struct {
  tr_state_kind_t kind;
  bool changes;     // Whether the node changes the state, rather than only reading it.
  bool only_takes;  // It only takes from a queue, so it changes nothing unless another node fills the queue.
  bool is_random;   // Its results differ from one session to the next.
} tr_effect_t;

// A stateful op that is not known here, such as a plug-in's, is taken to change state of its own. So is a call of a
// function that may be stateful.
tr_effect_t tr_node_effect(const tr_node_t *node);

// Returns a phrase for an error message, such as "advances an iterator".
const char *tr_state_change_text(tr_state_kind_t kind);
