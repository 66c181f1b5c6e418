#include "python/native/arrays.h"

// What the capsule of an `__array_struct__` points to.
typedef struct {
  int two;
  int rank;
  char kind;
  int item_size;
  int flags;
  const int64_t *dims;
  const int64_t *strides;
  void *data;
  PyObject *description;
} interface_t;

_Static_assert(sizeof(Py_intptr_t) == sizeof(int64_t), "NumPy's dimensions must be the library's");

enum { CONTIGUOUS = 0x1, ALIGNED = 0x100, NOT_SWAPPED = 0x200, WRITEABLE = 0x400 };

typedef struct {
  tryst_dtype_t dtype;
  char kind;
  int item_size;
  const char *extension;  // ml_dtypes' name for a dtype that NumPy lacks. It crosses as unsigned integers.
} dtype_row_t;

// A NumPy dtype stands for the first row that has its kind and size.
static const dtype_row_t dtypes[] = {
    {TRYST_DTYPE_FLOAT, 'f', 4, NULL},
    {TRYST_DTYPE_DOUBLE, 'f', 8, NULL},
    {TRYST_DTYPE_HALF, 'f', 2, NULL},
    {TRYST_DTYPE_INT64, 'i', 8, NULL},
    {TRYST_DTYPE_INT32, 'i', 4, NULL},
    {TRYST_DTYPE_INT16, 'i', 2, NULL},
    {TRYST_DTYPE_INT8, 'i', 1, NULL},
    {TRYST_DTYPE_UINT64, 'u', 8, NULL},
    {TRYST_DTYPE_UINT32, 'u', 4, NULL},
    {TRYST_DTYPE_UINT16, 'u', 2, NULL},
    {TRYST_DTYPE_UINT8, 'u', 1, NULL},
    {TRYST_DTYPE_BOOL, 'b', 1, NULL},
    {TRYST_DTYPE_COMPLEX64, 'c', 8, NULL},
    {TRYST_DTYPE_COMPLEX128, 'c', 16, NULL},
    {TRYST_DTYPE_QINT32, 'i', 4, NULL},
    {TRYST_DTYPE_QINT16, 'i', 2, NULL},
    {TRYST_DTYPE_QINT8, 'i', 1, NULL},
    {TRYST_DTYPE_QUINT16, 'u', 2, NULL},
    {TRYST_DTYPE_QUINT8, 'u', 1, NULL},
    {TRYST_DTYPE_BFLOAT16, 'u', 2, "bfloat16"},
    {TRYST_DTYPE_FLOAT8_E5M2, 'u', 1, "float8_e5m2"},
    {TRYST_DTYPE_FLOAT8_E4M3FN, 'u', 1, "float8_e4m3fn"},
    {0},
};

static PyObject *ndarray_type;
static PyObject *as_array;        // numpy.asarray.
static PyObject *interface_name;  // "__array_struct__".
static PyObject *helpers;         // The module tryst._arrays.
static PyObject *result_type;

bool tr_py_arrays_reserve(tr_py_arrays_t *arrays, Py_ssize_t count) {
  if (count < 0) return false;
  if (!(arrays->items = calloc((size_t)count + 1, sizeof(tryst_array_t *)))) return PyErr_NoMemory();
  arrays->count = count;
  return true;
}

void tr_py_arrays_deinit(tr_py_arrays_t *arrays) {
  for (Py_ssize_t i = 0; i < arrays->count && !tr_py_is_forked(); i++) tryst_array_destroy(arrays->items[i]);
  free(arrays->items);
}

// ---- From NumPy

static bool check(tryst_status_t status, const char *input) {
  if (status) tr_py_raise(status, input);
  return !status;
}

static void release_capsule(void *capsule) {
  PyGILState_STATE state = PyGILState_Ensure();
  Py_DecRef(capsule);
  PyGILState_Release(state);
}

// Returns NULL unless the library can read the elements where they are.
static const dtype_row_t *find_dtype(const interface_t *array, const char *extension) {
  if ((array->flags & (CONTIGUOUS | NOT_SWAPPED)) != (CONTIGUOUS | NOT_SWAPPED)) return NULL;
  for (const dtype_row_t *row = dtypes; row->dtype; row++) {
    if (extension && (!row->extension || strcmp(row->extension, extension) != 0)) continue;
    if (row->kind == array->kind && row->item_size == array->item_size) return row;
  }
  return NULL;
}

// Leaves `*out_array` NULL if the ndarray's dtype or layout does not suit. The capsule keeps the ndarray alive.
static bool try_wrap(const char *name, PyObject *ndarray, const char *extension, tryst_array_t **out_array) {
  TR_PY_AUTO *capsule = PyObject_GetAttr(ndarray, interface_name);
  const interface_t *array = capsule ? PyCapsule_GetPointer(capsule, NULL) : NULL;
  const dtype_row_t *row = array ? find_dtype(array, extension) : NULL;
  if (!row) return array != NULL;
  if (!check(tryst_array_wrap(row->dtype, array->rank, array->dims, array->data, release_capsule, capsule, out_array),
             name))
    return false;
  Py_INCREF(capsule);
  return true;
}

// `ndarray` is a contiguous array of bytes objects.
static bool copy_strings(const char *name, PyObject *ndarray, tryst_array_t **out_array) {
  TR_PY_AUTO *capsule = PyObject_GetAttr(ndarray, interface_name);
  const interface_t *array = capsule ? PyCapsule_GetPointer(capsule, NULL) : NULL;
  if (!array || !check(tryst_array_create(TRYST_DTYPE_STRING, array->rank, array->dims, NULL, out_array), name))
    return false;
  for (int64_t i = 0; i < tryst_array_count(*out_array); i++) {
    char *bytes;
    Py_ssize_t size;
    if (PyBytes_AsStringAndSize(((PyObject **)array->data)[i], &bytes, &size) != 0) return false;
    if (!check(tryst_array_set_string(*out_array, i, bytes, (size_t)size), name)) return false;
  }
  return true;
}

static bool read_feed(const char *name, PyObject *value, tryst_array_t **out_array) {
  if ((PyObject *)Py_TYPE(value) == ndarray_type && !try_wrap(name, value, NULL, out_array)) return false;
  if (*out_array) return true;
  TR_PY_AUTO *normal = PyObject_CallMethod(helpers, "normalize", "NO", tr_py_str(name), value);
  PyObject *ndarray;
  const char *extension;
  if (!normal || !PyArg_ParseTuple(normal, "Oz", &ndarray, &extension)) return false;
  if (extension && strcmp(extension, "string") == 0) return copy_strings(name, ndarray, out_array);
  return try_wrap(name, ndarray, extension, out_array) && (*out_array || PyErr_BadArgument());
}

bool tr_py_feeds_read(tryst_list_t names, PyObject *values, tr_py_arrays_t *out_feeds) {
  Py_ssize_t count = 0;
  while (names[count]) count++;
  if (!tr_py_arrays_reserve(out_feeds, count)) return false;
  if (tr_py_is_forked()) return true;  // The call that follows says what is wrong.
  for (Py_ssize_t i = 0; i < count; i++) {
    PyObject *value = PyTuple_GetItem(values, i);
    if (!value || !read_feed(names[i], value, &out_feeds->items[i])) return false;
  }
  return true;
}

tryst_status_t tr_py_feeds_fit(tr_py_call_t *call, const tryst_graph_t *graph, tryst_list_t names,
                               const tr_py_arrays_t *feeds) {
  for (Py_ssize_t i = 0; i < feeds->count; i++) {
    tryst_status_t status = tryst_graph_fit_feed(graph, names[i], feeds->items[i]);
    if (!status) continue;
    call->input = names[i];
    return status;
  }
  return NULL;
}

// ---- To NumPy

// The base of an ndarray whose elements are the library's.
typedef struct {
  PyObject base;
  tryst_array_t *array;
  interface_t interface;
} result_t;

static void destroy_result(PyObject *self) {
  PyObject *type = (PyObject *)Py_TYPE(self);
  if (!tr_py_is_forked()) tryst_array_destroy(((result_t *)self)->array);
  PyObject_Free(self);
  Py_DECREF(type);
}

static PyObject *get_interface(PyObject *self, void *Py_UNUSED(context)) {
  return PyCapsule_New(&((result_t *)self)->interface, NULL, NULL);
}

static PyObject *share_numbers(const dtype_row_t *row, tryst_array_t **array) {
  TR_PY_AUTO *object = PyType_GenericAlloc((PyTypeObject *)result_type, 0);
  if (!object) return NULL;
  result_t *result = (result_t *)object;
  result->array = *array;
  *array = NULL;
  result->interface = (interface_t){.two = 2,
                                    .rank = tryst_array_rank(result->array),
                                    .kind = row->kind,
                                    .item_size = row->item_size,
                                    .flags = CONTIGUOUS | ALIGNED | NOT_SWAPPED | WRITEABLE,
                                    .dims = tryst_array_dims(result->array),
                                    .data = tryst_array_elements(result->array)};
  return PyObject_CallFunctionObjArgs(as_array, object, NULL);
}

static PyObject *list_strings(const tryst_array_t *array) {
  TR_PY_AUTO *strings = PyList_New(tryst_array_count(array));
  TR_PY_AUTO *shape = strings ? PyList_New(tryst_array_rank(array)) : NULL;
  if (!shape) return NULL;
  for (int i = 0; i < tryst_array_rank(array); i++) {
    PyObject *dim = PyLong_FromLongLong(tryst_array_dims(array)[i]);
    if (!dim || PyList_SetItem(shape, i, dim) != 0) return NULL;
  }
  for (int64_t i = 0; i < tryst_array_count(array); i++) {
    size_t size;
    const char *bytes = tryst_array_string(array, i, &size);
    PyObject *string = PyBytes_FromStringAndSize(bytes, (Py_ssize_t)size);
    if (!string || PyList_SetItem(strings, i, string) != 0) return NULL;
  }
  return PyObject_CallMethod(helpers, "of_strings", "OO", strings, shape);
}

static PyObject *to_numpy(PyObject *name, tryst_array_t **array) {
  tryst_dtype_t dtype = tryst_array_dtype(*array);
  if (dtype == TRYST_DTYPE_STRING) return list_strings(*array);
  const dtype_row_t *row = dtypes;
  while (row->dtype && row->dtype != dtype) row++;
  if (!row->dtype) return PyObject_CallMethod(helpers, "refuse_handle", "(O)", name);
  PyObject *ndarray = share_numbers(row, array);
  if (!ndarray || !row->extension) return ndarray;
  return PyObject_CallMethod(helpers, "of_bits", "ONs", name, ndarray, row->extension);
}

bool tr_py_results_add(PyObject *results, PyObject *name, tryst_array_t **array) {
  TR_PY_AUTO *ndarray = to_numpy(name, array);
  tryst_array_destroy(*array);
  *array = NULL;
  return ndarray && PyDict_SetItem(results, name, ndarray) == 0;
}

bool tr_py_arrays_init(void) {
  static PyGetSetDef attributes[] = {{.name = "__array_struct__", .get = get_interface}, {0}};
  static PyType_Slot slots[] = {{Py_tp_dealloc, destroy_result}, {Py_tp_getset, attributes}, {0}};
  static PyType_Spec spec = {"tryst._native.Result", sizeof(result_t), 0, Py_TPFLAGS_DEFAULT, slots};
  return (ndarray_type = tr_py_import("numpy", "ndarray")) && (as_array = tr_py_import("numpy", "asarray")) &&
         (interface_name = PyUnicode_InternFromString("__array_struct__")) &&
         (helpers = PyImport_ImportModule("tryst._arrays")) && (result_type = PyType_FromSpec(&spec));
}
