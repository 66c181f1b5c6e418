// Capsules that own the library's objects. Each keeps alive what its object was made from, so that Python's reference
// counts destroy them in the order that the library asks for, and never during a call.
#pragma once

#include "python/native/call.h"

// Consumes `object`. Returns NULL if an exception is set, so it can follow a call that may have failed. `parents` may
// be NULL.
PyObject *tr_py_graph(tryst_graph_t *object, PyObject *parents);
PyObject *tr_py_client(tryst_client_t *object, PyObject *parents);
PyObject *tr_py_session(tryst_session_t *object, PyObject *parents);
PyObject *tr_py_step(tryst_step_t *object, PyObject *parents);

// Converters for "O&".
int tr_py_to_graph(PyObject *capsule, void *out_object);
int tr_py_to_client(PyObject *capsule, void *out_object);
int tr_py_to_session(PyObject *capsule, void *out_object);
int tr_py_to_step(PyObject *capsule, void *out_object);
