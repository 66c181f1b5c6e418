// Lets go of a channel without leaking its connection.
//
// gRPC 1.51 never closes a connection whose channel was destroyed before the peer's greeting came. That befalls each
// attempt to reach a frozen task that later goes on. So a channel that is still connecting is kept until it is through.
#pragma once

#include "rpc/grpc/dial.h"

// Consumes the dial. The caller is a user of the loop, or its owner. Never blocks.
void tr_dial_close_lingering(tr_event_loop_t *loop, tr_dial_t dial);
