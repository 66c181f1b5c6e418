// Lets go of a channel without leaking its connection.
//
// gRPC 1.51 never closes a connection whose channel was destroyed before the peer's greeting came. That befalls each
// attempt to reach a frozen task that later goes on. So a channel that is still connecting is kept until it is through.
#pragma once

#include "rpc/grpc.h"

// Consumes the channel, which was made at `dial_time`. The caller is a user of the loop, or its owner. Never blocks.
void tr_hang_up(tr_loop_t *loop, grpc_channel *channel, int64_t dial_time);
