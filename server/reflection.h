// Serves gRPC's reflection, v1 and v1alpha, with the descriptors of all files in proto/.
#pragma once

#include "rpc/grpc/listener.h"

// Call this before the listener starts. Reflection lists only the services that the listener has methods for.
tr_status_t tr_reflection_add_service(tr_listener_t *listener);
