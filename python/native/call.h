// How the extension calls libtryst: without the GIL, open to Ctrl-C, and with each failure turned into an exception.
// Unless a comment says otherwise, a function here needs the GIL, and sets an exception if it fails.
#pragma once

#define Py_LIMITED_API 0x03090000
#define PY_SSIZE_T_CLEAN
#include <python3.11/Python.h>

#include "tryst/tryst.h"

static inline void tr_py_decref(PyObject **object) { Py_XDECREF(*object); }
#define TR_PY_AUTO __attribute__((cleanup(tr_py_decref))) PyObject

// Call this once, as the module is imported.
bool tr_py_calls_init(void);

// Whether this process is a fork of one that had called the library. It must then leave the library alone.
bool tr_py_is_forked(void);

// Returns a new reference to an attribute of a module.
PyObject *tr_py_import(const char *module, const char *name);

// Raises the status, which it frees. `input` is the name of the input that the status is about, or NULL.
void tr_py_raise(tryst_status_t status, const char *input);

// One call of the library, during which the thread does not hold the GIL.
typedef struct tr_py_call {
  PyThreadState *thread;
  bool has_exception;        // Python code has raised one during the call, such as KeyboardInterrupt.
  const char *input;         // For tr_py_raise.
  struct tr_py_call *outer;  // The call during which a signal handler has made this one, or NULL.
} tr_py_call_t;

// Releases the GIL, unless it fails because of a fork.
bool tr_py_begin(tr_py_call_t *call);

// Takes the GIL back, consumes `status`, and returns whether the call has succeeded. A call that was interrupted may
// have results all the same, which the caller must destroy.
bool tr_py_end(tr_py_call_t *call, tryst_status_t status);

#define TR_PY_CALL(expression)                              \
  ({                                                        \
    tr_py_call_t call_;                                     \
    tr_py_begin(&call_) && tr_py_end(&call_, (expression)); \
  })

// ---- Arguments and results

// A converter for "O&" that makes a tryst_list_t of a tuple of bytes. The list borrows its strings from the tuple.
int tr_py_to_list(PyObject *tuple, void *out_list);

static inline void tr_py_free_list(tryst_list_t *list) { PyMem_Free((void *)*list); }
#define TR_PY_AUTO_LIST __attribute__((cleanup(tr_py_free_list))) tryst_list_t

static inline void tr_py_free_text(char **text) { tryst_free(*text); }
#define TR_PY_AUTO_TEXT __attribute__((cleanup(tr_py_free_text))) char

// Makes a str from which os.fsencode gets the bytes back.
static inline PyObject *tr_py_str(const char *text) { return PyUnicode_DecodeFSDefault(text); }
