// The unary methods of EagerService.
#pragma once

#include "rpc/grpc/service.h"

// The service's `owner` must be the tr_context_table_t.
tr_status_t tr_eager_add_unary_methods(tr_service_t *service, tr_listener_t *listener);
