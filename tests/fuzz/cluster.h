// A ps and a worker in this process, for the targets that need servers.
#pragma once

#include "base/clock.h"
#include "rpc/grpc/channel.h"

#define FUZZ_LONG_TIMEOUT (60 * TR_SECOND)        // For a call that must finish.
#define FUZZ_SHORT_TIMEOUT (30 * TR_MILLISECOND)  // For a call that may block for ever.

// The sandbox maps these fixed addresses to the servers' ports, so inputs that contain them stay valid across runs.
#define FUZZ_PS "ps:1"
#define FUZZ_WORKER "worker:1"
#define FUZZ_CLUSTER_SPEC "ps=" FUZZ_PS ";worker=" FUZZ_WORKER

// Starts the servers. Later calls do nothing.
void fuzz_cluster_start(void);

// Starts the cluster, and calls the worker with a request that need not be well-formed. `out_response` is optional.
tr_status_t fuzz_call(const char *path, tr_str_t request, int64_t timeout,
                      const ProtobufCMessageDescriptor *response_type, tr_arena_t *arena, void *out_response);
