#pragma once

// The path of one of EagerService's methods.
#define TR_EAGER_PATH(method) "/tensorflow.eager.EagerService/" method

// The id of an operation whose outputs come back in its response, and are not kept.
enum { TR_NO_OP_ID = -1 };
