// Runs a call of a function as a child execution.
#pragma once

#include "executor/function_library.h"

// The `start` of a tr_body_t's function. The first call compiles the body on a blocking stream.
void tr_body_start(tr_function_call_t *call);
