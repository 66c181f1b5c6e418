// Jobs. A snapshot of a job reaches Python as JSON.
#include "python/native/arrays.h"
#include "python/native/functions.h"
#include "python/native/handles.h"

static void destroy_job(tryst_job_t **job) { tryst_job_destroy(*job); }
#define AUTO_JOB __attribute__((cleanup(destroy_job))) tryst_job_t

static PyObject *json_of(const tryst_job_t *job) {
  TR_PY_AUTO_TEXT *json = NULL;
  tryst_status_t status = tryst_job_format_json(job, &json);
  if (status) tr_py_raise(status, NULL);
  return status ? NULL : PyUnicode_FromString(json);
}

static PyObject *submit_job(PyObject *Py_UNUSED(module), PyObject *arguments) {
  tryst_client_t *client;
  tryst_graph_t *graph;
  TR_PY_AUTO_LIST names = NULL;
  PyObject *values;
  TR_PY_AUTO_LIST options = NULL;
  if (!PyArg_ParseTuple(arguments, "O&O&O&OO&", tr_py_to_client, &client, tr_py_to_graph, &graph, tr_py_to_list, &names,
                        &values, tr_py_to_list, &options))
    return NULL;
  TR_PY_AUTO_ARRAYS feeds = {0};
  tr_py_call_t call;
  if (!tr_py_feeds_read(names, values, &feeds) || !tr_py_begin(&call)) return NULL;
  AUTO_JOB *job = NULL;
  tryst_status_t status = tr_py_feeds_fit(&call, graph, names, &feeds);
  if (!status) status = tryst_job_submit(client, graph, names, feeds.items, options, TRYST_FOREVER, &job);
  return tr_py_end(&call, status) ? json_of(job) : NULL;
}

typedef tryst_status_t job_method_fn(tryst_client_t *client, const char *id, int64_t timeout_ms, tryst_job_t **out_job);

static PyObject *call_with_id(job_method_fn *method, PyObject *arguments) {
  tryst_client_t *client;
  const char *id;
  if (!PyArg_ParseTuple(arguments, "O&y", tr_py_to_client, &client, &id)) return NULL;
  AUTO_JOB *job = NULL;
  return TR_PY_CALL(method(client, id, TRYST_FOREVER, &job)) ? json_of(job) : NULL;
}

static tryst_status_t get_without_results(tryst_client_t *client, const char *id, int64_t timeout_ms,
                                          tryst_job_t **out_job) {
  return tryst_job_get(client, id, NULL, timeout_ms, out_job);
}

static PyObject *get_job(PyObject *Py_UNUSED(module), PyObject *arguments) {
  return call_with_id(get_without_results, arguments);
}

static PyObject *cancel_job(PyObject *Py_UNUSED(module), PyObject *arguments) {
  return call_with_id(tryst_job_cancel, arguments);
}

static PyObject *delete_job(PyObject *Py_UNUSED(module), PyObject *arguments) {
  return call_with_id(tryst_job_delete, arguments);
}

// A call during which the library shows jobs to a Python function.
typedef struct {
  tr_py_call_t call;
  PyObject *function;
  tryst_progress_t *progress;  // NULL unless the function takes the progress as text, in place of JSON.
} visitor_t;

// Consumes `status`. Calls the function with `text`, unless there is a failure or the text is empty.
static bool pass_on(visitor_t *visitor, tryst_status_t status, const char *text) {
  if (!status && !*text) return true;
  PyEval_RestoreThread(visitor->call.thread);
  if (visitor->call.has_exception) {
    tryst_status_free(status);
  } else if (status) {
    tr_py_raise(status, NULL);
  } else {
    Py_DecRef(PyObject_CallFunction(visitor->function, "s", text));
  }
  visitor->call.has_exception = PyErr_Occurred() != NULL;
  PyEval_SaveThread();
  return !visitor->call.has_exception;
}

static bool visit(void *context, const tryst_job_t *job) {
  visitor_t *visitor = context;
  TR_PY_AUTO_TEXT *text = NULL;
  tryst_status_t status =
      visitor->progress ? tryst_progress_update(visitor->progress, job, &text) : tryst_job_format_json(job, &text);
  return pass_on(visitor, status, text);
}

static PyObject *list_jobs(PyObject *Py_UNUSED(module), PyObject *arguments) {
  tryst_client_t *client;
  TR_PY_AUTO_LIST options = NULL;
  visitor_t visitor = {0};
  if (!PyArg_ParseTuple(arguments, "O&O&O", tr_py_to_client, &client, tr_py_to_list, &options, &visitor.function) ||
      !tr_py_begin(&visitor.call) ||
      !tr_py_end(&visitor.call, tryst_job_list(client, options, visit, &visitor, TRYST_FOREVER)))
    return NULL;
  Py_RETURN_NONE;
}

static PyObject *results_of(const tryst_job_t *job) {
  PyObject *results = PyDict_New();
  const char *name;
  for (size_t i = 0; results && (name = tryst_job_result_name(job, i)); i++) {
    TR_PY_AUTO *key = tr_py_str(name);
    TR_PY_AUTO_ARRAYS value = {0};
    if (!key || !tr_py_arrays_reserve(&value, 1) || !TR_PY_CALL(tryst_job_result(job, name, value.items)) ||
        !tr_py_results_add(results, key, value.items))
      Py_CLEAR(results);
  }
  return results;
}

static PyObject *wait_for_job(PyObject *Py_UNUSED(module), PyObject *arguments) {
  tryst_client_t *client;
  const char *id;
  TR_PY_AUTO_LIST options = NULL;
  visitor_t visitor = {0};
  int columns;
  long long timeout;
  if (!PyArg_ParseTuple(arguments, "O&yO&OiL", tr_py_to_client, &client, &id, tr_py_to_list, &options,
                        &visitor.function, &columns, &timeout) ||
      !tr_py_begin(&visitor.call))
    return NULL;
  AUTO_JOB *job = NULL;
  tryst_status_t status = tryst_progress_create(columns, &visitor.progress);
  if (!status) status = tryst_job_wait(client, id, options, visit, &visitor, timeout, &job);
  if (!status) status = tryst_job_error(job);
  tryst_progress_destroy(visitor.progress);
  return tr_py_end(&visitor.call, status) ? results_of(job) : NULL;
}

PyMethodDef tr_py_job_functions[] = {
    {"submit_job", submit_job, METH_VARARGS, NULL},
    {"get_job", get_job, METH_VARARGS, NULL},
    {"cancel_job", cancel_job, METH_VARARGS, NULL},
    {"delete_job", delete_job, METH_VARARGS, NULL},
    {"list_jobs", list_jobs, METH_VARARGS, NULL},
    {"wait_for_job", wait_for_job, METH_VARARGS, NULL},
    {0},
};
