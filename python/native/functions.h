// The functions of the module tryst._native, whose signatures are in tryst/_native.pyi. Each table ends with a zeroed
// row.
#pragma once

#include "python/native/call.h"

extern PyMethodDef tr_py_session_functions[];
extern PyMethodDef tr_py_job_functions[];
