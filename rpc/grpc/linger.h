// Closes a channel without leaking its connection.
//
// gRPC 1.51 never closes a connection whose channel was destroyed before the peer's first HTTP/2 frame came. That
// happens to each attempt to reach a frozen task that later resumes. So a channel that is still connecting is kept
// until the attempt has ended.
#pragma once

#include "rpc/grpc/dial.h"

// Consumes the dial, and never blocks. The caller must be a user of the loop, or its owner.
void tr_dial_close_lingering(tr_event_loop_t *loop, tr_dial_t dial);
