// Moves arrays between NumPy and the library. Numbers cross without a copy, through NumPy's array interface, which is
// the same in all its versions. tryst/_arrays.py deals with what that interface cannot express.
#pragma once

#include "python/native/call.h"

// Call this once, as the module is imported.
bool tr_py_arrays_init(void);

// Some of the library's arrays. Start from a zeroed one.
typedef struct {
  tryst_array_t **items;
  Py_ssize_t count;
} tr_py_arrays_t;

// Makes room for `count` arrays, which start as NULL.
bool tr_py_arrays_reserve(tr_py_arrays_t *arrays, Py_ssize_t count);

void tr_py_arrays_deinit(tr_py_arrays_t *arrays);
#define TR_PY_AUTO_ARRAYS __attribute__((cleanup(tr_py_arrays_deinit))) tr_py_arrays_t

// Makes an array of each item of the tuple `values`, which has one for each name.
bool tr_py_feeds_read(tryst_list_t names, PyObject *values, tr_py_arrays_t *out_feeds);

// Gives each feed the dtype of its tensor, and checks its shape. It is for use during the call, without the GIL.
tryst_status_t tr_py_feeds_fit(tr_py_call_t *call, const tryst_graph_t *graph, tryst_list_t names,
                               const tr_py_arrays_t *feeds);

// Puts an array into the dict as a NumPy array, under the str `name`. Takes `*array` and leaves NULL there.
bool tr_py_results_add(PyObject *results, PyObject *name, tryst_array_t **array);
