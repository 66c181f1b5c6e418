// Serves gRPC's reflection, v1 and v1alpha, with the descriptors of all files in proto/.
#pragma once

#include "rpc/grpc/listener.h"

// Before the listener's start. It lists those services of the files that the listener has methods of.
tr_status_t tr_reflection_add_service(tr_listener_t *listener);
