// Credits bound how much a loop can park at a slow receiver.
//
// An edge may send a window of bytes freely. The tensor that ends the window asks for an ack, which goes out when that
// tensor is received. The send node waits for the ack, and so keeps its iteration from ending. No tensor is ever held
// back, so credits cannot deadlock a step.
#pragma once

#include "rendezvous/rendezvous.h"

enum { TR_CREDIT_WINDOW = 1 << 20 };

// Charges `value` to an edge, and returns whether the tensor should ask for an ack. `spent` starts at zero for each
// step and edge.
bool tr_credit_spend(size_t *spent, const tr_tensor_t *value);
