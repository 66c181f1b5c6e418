#include "python/native/handles.h"

// Destroying an object may wait for a server or for kernels.
#define DEFINE_HANDLE(noun)                                                                            \
  static void destroy_##noun(tryst_##noun##_t *object) {                                               \
    if (tr_py_is_forked()) return;                                                                     \
    PyThreadState *thread = PyEval_SaveThread();                                                       \
    tryst_##noun##_destroy(object);                                                                    \
    PyEval_RestoreThread(thread);                                                                      \
  }                                                                                                    \
                                                                                                       \
  static void destroy_##noun##_capsule(PyObject *capsule) {                                            \
    destroy_##noun(PyCapsule_GetPointer(capsule, "tryst." #noun));                                     \
    Py_DecRef(PyCapsule_GetContext(capsule));                                                          \
  }                                                                                                    \
                                                                                                       \
  PyObject *tr_py_##noun(tryst_##noun##_t *object, PyObject *parents) {                                \
    PyObject *capsule = NULL;                                                                          \
    if (!PyErr_Occurred()) capsule = PyCapsule_New(object, "tryst." #noun, destroy_##noun##_capsule);  \
    if (capsule) {                                                                                     \
      Py_IncRef(parents);                                                                              \
      PyCapsule_SetContext(capsule, parents);                                                          \
    } else {                                                                                           \
      destroy_##noun(object);                                                                          \
    }                                                                                                  \
    return capsule;                                                                                    \
  }                                                                                                    \
                                                                                                       \
  int tr_py_to_##noun(PyObject *capsule, void *out_object) {                                           \
    return (*(tryst_##noun##_t **)out_object = PyCapsule_GetPointer(capsule, "tryst." #noun)) != NULL; \
  }

DEFINE_HANDLE(graph)
DEFINE_HANDLE(client)
DEFINE_HANDLE(session)
DEFINE_HANDLE(step)
