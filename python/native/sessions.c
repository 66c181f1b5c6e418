// Graphs, clients, sessions and steps.
#include "python/native/arrays.h"
#include "python/native/functions.h"
#include "python/native/handles.h"

static PyObject *load_graph(PyObject *Py_UNUSED(module), PyObject *arguments) {
  const char *path;
  TR_PY_AUTO_LIST options = NULL;
  if (!PyArg_ParseTuple(arguments, "yO&", &path, tr_py_to_list, &options)) return NULL;
  tryst_graph_t *graph = NULL;
  TR_PY_CALL(tryst_graph_load(path, options, &graph));
  return tr_py_graph(graph, NULL);
}

static PyObject *parse_graph(PyObject *Py_UNUSED(module), PyObject *arguments) {
  const char *bytes;
  Py_ssize_t size;
  TR_PY_AUTO_LIST options = NULL;
  if (!PyArg_ParseTuple(arguments, "y#O&", &bytes, &size, tr_py_to_list, &options)) return NULL;
  tryst_graph_t *graph = NULL;
  TR_PY_CALL(tryst_graph_parse(bytes, (size_t)size, options, &graph));
  return tr_py_graph(graph, NULL);
}

static PyObject *describe_graph(PyObject *Py_UNUSED(module), PyObject *capsule) {
  tryst_graph_t *graph;
  TR_PY_AUTO_TEXT *json = NULL;
  if (!tr_py_to_graph(capsule, &graph) || !TR_PY_CALL(tryst_graph_describe(graph, TRYST_LIST("json"), &json)))
    return NULL;
  return PyUnicode_FromString(json);
}

static PyObject *connect_client(PyObject *Py_UNUSED(module), PyObject *arguments) {
  const char *target;
  TR_PY_AUTO_LIST options = NULL;
  if (!PyArg_ParseTuple(arguments, "yO&", &target, tr_py_to_list, &options)) return NULL;
  tryst_client_t *client = NULL;
  TR_PY_CALL(tryst_connect(target, options, &client));
  return tr_py_client(client, NULL);
}

static PyObject *embed(PyObject *Py_UNUSED(module), PyObject *arguments) {
  tryst_graph_t *graph;
  TR_PY_AUTO_LIST options = NULL;
  if (!PyArg_ParseTuple(arguments, "O&O&", tr_py_to_graph, &graph, tr_py_to_list, &options)) return NULL;
  tryst_client_t *client = NULL;
  TR_PY_CALL(tryst_embed(graph, options, &client));
  return tr_py_client(client, NULL);
}

static PyObject *open_session(PyObject *Py_UNUSED(module), PyObject *arguments) {
  tryst_client_t *client;
  tryst_graph_t *graph;
  TR_PY_AUTO_LIST options = NULL;
  long long timeout;
  if (!PyArg_ParseTuple(arguments, "O&O&O&L", tr_py_to_client, &client, tr_py_to_graph, &graph, tr_py_to_list, &options,
                        &timeout))
    return NULL;
  tryst_session_t *session = NULL;
  TR_PY_CALL(tryst_session_open(client, graph, options, timeout, &session));
  return tr_py_session(session, arguments);
}

// In a fork this does nothing, since the session is the parent's.
static PyObject *close_session(PyObject *Py_UNUSED(module), PyObject *capsule) {
  tryst_session_t *session;
  if (!tr_py_to_session(capsule, &session)) return NULL;
  if (!tr_py_is_forked() && !TR_PY_CALL((tryst_session_close(session), NULL))) return NULL;
  Py_RETURN_NONE;
}

static PyObject *export_session(PyObject *Py_UNUSED(module), PyObject *arguments) {
  tryst_session_t *session;
  const char *folder;
  if (!PyArg_ParseTuple(arguments, "O&y", tr_py_to_session, &session, &folder) ||
      !TR_PY_CALL(tryst_session_export(session, folder, TRYST_FOREVER)))
    return NULL;
  Py_RETURN_NONE;
}

static PyObject *prepare_step(PyObject *Py_UNUSED(module), PyObject *arguments) {
  tryst_session_t *session;
  TR_PY_AUTO_LIST feeds = NULL;
  TR_PY_AUTO_LIST fetches = NULL;
  TR_PY_AUTO_LIST targets = NULL;
  long long timeout;
  if (!PyArg_ParseTuple(arguments, "O&O&O&O&L", tr_py_to_session, &session, tr_py_to_list, &feeds, tr_py_to_list,
                        &fetches, tr_py_to_list, &targets, &timeout))
    return NULL;
  tryst_step_t *step = NULL;
  TR_PY_CALL(tryst_step_prepare(session, feeds, fetches, targets, NULL, timeout, &step));
  return tr_py_step(step, arguments);
}

static PyObject *run_step(PyObject *Py_UNUSED(module), PyObject *arguments) {
  tryst_step_t *step;
  tryst_graph_t *graph;
  TR_PY_AUTO_LIST feed_names = NULL;
  PyObject *fetch_names;
  PyObject *values;
  long long timeout;
  if (!PyArg_ParseTuple(arguments, "(O&O&O&O)OL", tr_py_to_step, &step, tr_py_to_graph, &graph, tr_py_to_list,
                        &feed_names, &fetch_names, &values, &timeout))
    return NULL;
  TR_PY_AUTO_ARRAYS feeds = {0};
  TR_PY_AUTO_ARRAYS fetches = {0};
  tr_py_call_t call;
  if (!tr_py_feeds_read(feed_names, values, &feeds) || !tr_py_arrays_reserve(&fetches, PyTuple_Size(fetch_names)) ||
      !tr_py_begin(&call))
    return NULL;
  tryst_status_t status = tr_py_feeds_fit(&call, graph, feed_names, &feeds);
  if (!tr_py_end(&call, status ? status : tryst_step_run(step, feeds.items, timeout, fetches.items))) return NULL;
  PyObject *results = PyDict_New();
  for (Py_ssize_t i = 0; results && i < fetches.count; i++) {
    if (!tr_py_results_add(results, PyTuple_GetItem(fetch_names, i), &fetches.items[i])) Py_CLEAR(results);
  }
  return results;
}

PyMethodDef tr_py_session_functions[] = {
    {"load_graph", load_graph, METH_VARARGS, NULL},
    {"parse_graph", parse_graph, METH_VARARGS, NULL},
    {"describe_graph", describe_graph, METH_O, NULL},
    {"connect", connect_client, METH_VARARGS, NULL},
    {"embed", embed, METH_VARARGS, NULL},
    {"open_session", open_session, METH_VARARGS, NULL},
    {"close_session", close_session, METH_O, NULL},
    {"export_session", export_session, METH_VARARGS, NULL},
    {"prepare_step", prepare_step, METH_VARARGS, NULL},
    {"run_step", run_step, METH_VARARGS, NULL},
    {0},
};
