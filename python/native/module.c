#include "python/native/arrays.h"
#include "python/native/functions.h"

PyMODINIT_FUNC PyInit__native(void) {
  static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "tryst._native", .m_size = -1};
  if (!tr_py_calls_init() || !tr_py_arrays_init()) return NULL;
  PyObject *module = PyModule_Create(&definition);
  if (module && (PyModule_AddFunctions(module, tr_py_session_functions) != 0 ||
                 PyModule_AddFunctions(module, tr_py_job_functions) != 0))
    Py_CLEAR(module);
  return module;
}
