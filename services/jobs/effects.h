// A node's side effect: what it does to state that outlives its step, as far as its op and attrs tell.
#pragma once

#include "graph/node.h"

enum { TR_STORABLE_DTYPES = TR_ALL_DTYPES & ~(1 << TR_RESOURCE | 1 << TR_VARIANT) };

typedef enum {
  TR_STATE_NONE,
  TR_STATE_VARIABLE,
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
  bool replaces;    // It initializes the table or the iterator anew.
  bool is_random;   // Its results differ from one session to the next.
} tr_effect_t;

// A stateful op that is not known here, such as a plug-in's, is taken to change state of its own. So is a call of a
// function that may be stateful.
tr_effect_t tr_node_effect(const tr_node_t *node);

// Returns the kind of resource, other than a variable, that the node makes and that outlives its step. Each op of a
// staging area counts as making it.
tr_state_kind_t tr_node_declared_kind(const tr_node_t *node);

static inline bool tr_node_is_mutable_table(const tr_node_t *node) {
  return strncmp(node->op_name, "Mutable", strlen("Mutable")) == 0 && tr_node_declared_kind(node) == TR_STATE_TABLE;
}

// Returns the op that gives a handle to the node's staging area, or NULL if the node uses none.
const char *tr_node_staging_handle_op(const tr_node_t *node);

// Returns a phrase for an error message, such as "advances an iterator".
const char *tr_state_change_text(tr_state_kind_t kind);
