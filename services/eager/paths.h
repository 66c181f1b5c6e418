// The names and numbers that the clients of EagerService share with the service.
#pragma once

// The gRPC path of one of EagerService's methods.
#define TR_EAGER_PATH(method) "/tensorflow.eager.EagerService/" method

// An operation with this id returns its outputs in its response. The task does not keep them as handles.
enum { TR_NO_OP_ID = -1 };
