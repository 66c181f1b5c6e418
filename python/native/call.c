#include "python/native/call.h"

#include <pthread.h>

// The GIL guards these.
static bool is_used;
static bool is_forked;
static unsigned long main_thread;  // Python runs signal handlers only there.
static tr_py_call_t *main_call;    // The innermost call of the main thread, or NULL.

static void note_fork(void) {
  is_forked = is_used;
  main_thread = PyThread_get_thread_ident();
}

bool tr_py_is_forked(void) { return is_forked; }

PyObject *tr_py_import(const char *module, const char *name) {
  TR_PY_AUTO *imported = PyImport_ImportModule(module);
  return imported ? PyObject_GetAttrString(imported, name) : NULL;
}

bool tr_py_calls_init(void) {
  TR_PY_AUTO *find = tr_py_import("threading", "main_thread");
  TR_PY_AUTO *thread = find ? PyObject_CallObject(find, NULL) : NULL;
  TR_PY_AUTO *ident = thread ? PyObject_GetAttrString(thread, "ident") : NULL;
  if (!ident) return false;
  main_thread = PyLong_AsUnsignedLong(ident);
  if (pthread_atfork(NULL, NULL, note_fork) != 0) PyErr_NoMemory();
  return !PyErr_Occurred();
}

static void raise_error(tryst_code_t code, const char *input, const char *text) {
  TR_PY_AUTO *message = input ? PyUnicode_FromFormat("input '%s': %s", input, text) : PyUnicode_FromFormat("%s", text);
  TR_PY_AUTO *make = message ? tr_py_import("tryst._errors", "error") : NULL;
  TR_PY_AUTO *error = make ? PyObject_CallFunction(make, "iO", code, message) : NULL;
  if (error) PyErr_SetObject((PyObject *)Py_TYPE(error), error);
}

void tr_py_raise(tryst_status_t status, const char *input) {
  raise_error(tryst_status_code(status), input, tryst_status_message(status));
  tryst_status_free(status);
}

static bool run_signal_handlers(void *context) {
  tr_py_call_t *call = context;
  if (call->has_exception) return true;
  PyEval_RestoreThread(call->thread);
  call->has_exception = PyErr_CheckSignals() != 0;
  PyEval_SaveThread();
  return call->has_exception;
}

static void set_main_call(tr_py_call_t *call) {
  main_call = call;
  tryst_set_interrupt_check(call ? run_signal_handlers : NULL, call);
}

bool tr_py_begin(tr_py_call_t *call) {
  if (is_forked) {
    raise_error(TRYST_CODE_FAILED_PRECONDITION, NULL,
                "this process is a fork of one that had used Tryst's models or clients, whose threads do not survive a "
                "fork; use multiprocessing's start method 'spawn' or 'forkserver', or fork before the first use");
    return false;
  }
  is_used = true;
  *call = (tr_py_call_t){.outer = main_call};
  if (PyThread_get_thread_ident() == main_thread) set_main_call(call);
  call->thread = PyEval_SaveThread();
  return true;
}

bool tr_py_end(tr_py_call_t *call, tryst_status_t status) {
  PyEval_RestoreThread(call->thread);
  if (call == main_call) set_main_call(call->outer);
  if (call->has_exception) {
    tryst_status_free(status);
  } else if (status) {
    tr_py_raise(status, call->input);
  }
  return !call->has_exception && !status;
}

int tr_py_to_list(PyObject *tuple, void *out_list) {
  Py_ssize_t count = PyTuple_Size(tuple);
  if (count < 0) return 0;
  char **items = PyMem_Malloc((size_t)(count + 1) * sizeof *items);
  if (!items) return PyErr_NoMemory() != NULL;
  *(tryst_list_t *)out_list = (tryst_list_t)items;
  items[count] = NULL;
  for (Py_ssize_t i = 0; i < count; i++) {
    if (PyBytes_AsStringAndSize(PyTuple_GetItem(tuple, i), &items[i], NULL) != 0) return 0;
  }
  return 1;
}
