// libtryst runs TensorFlow graphs, on a cluster or inside the calling process. Link with `pkg-config --libs tryst`.
// docs/library.md is the manual.
//
// These rules hold throughout, unless a comment says otherwise:
// - Arguments are borrowed for the length of the call. Results come last, and are NULL after a failure.
// - Destroy a run before its step, a step before its session, and a session before its client and its graph.
//   Functions that destroy accept NULL.
// - Any number of threads may use an object at once, while none changes or destroys it.
#ifndef TRYST_TRYST_H
#define TRYST_TRYST_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define TRYST_VERSION "0.1.0"

// The version of the library that is loaded, which may be later than this header's.
const char *tryst_version(void);

// Frees a text that the library has returned through a `char **`.
void tryst_free(void *text);

// Strings that end with a NULL. NULL is an empty list. Options are lists of "name=value" or just "name", and mean what
// the flags of the same names mean to the `tryst` command. An unknown option is an error.
typedef const char *const *tryst_list_t;
#define TRYST_LIST(...) ((const char *const[]){__VA_ARGS__, NULL})

// A timeout that never passes, as any negative one. A call whose timeout passes fails with DEADLINE_EXCEEDED.
#define TRYST_FOREVER (-1)

// ---- Errors

// NULL is success. The caller frees any other.
typedef struct tryst_failure *tryst_status_t;

// The numbers are gRPC's and TensorFlow's.
typedef enum {
  TRYST_CODE_OK = 0,
  TRYST_CODE_CANCELLED = 1,
  TRYST_CODE_UNKNOWN = 2,
  TRYST_CODE_INVALID_ARGUMENT = 3,
  TRYST_CODE_DEADLINE_EXCEEDED = 4,
  TRYST_CODE_NOT_FOUND = 5,
  TRYST_CODE_ALREADY_EXISTS = 6,
  TRYST_CODE_PERMISSION_DENIED = 7,
  TRYST_CODE_RESOURCE_EXHAUSTED = 8,
  TRYST_CODE_FAILED_PRECONDITION = 9,
  TRYST_CODE_ABORTED = 10,
  TRYST_CODE_OUT_OF_RANGE = 11,
  TRYST_CODE_UNIMPLEMENTED = 12,
  TRYST_CODE_INTERNAL = 13,
  TRYST_CODE_UNAVAILABLE = 14,
  TRYST_CODE_DATA_LOSS = 15,
  TRYST_CODE_UNAUTHENTICATED = 16
} tryst_code_t;

tryst_code_t tryst_status_code(tryst_status_t status);
const char *tryst_status_message(tryst_status_t status);  // For people. It lasts as long as the status.
void tryst_status_free(tryst_status_t status);

// ---- Arrays: tensors in the memory of this process

typedef struct tryst_array tryst_array_t;

// The numbers are TensorFlow's.
typedef enum {
  TRYST_DTYPE_FLOAT = 1,
  TRYST_DTYPE_DOUBLE = 2,
  TRYST_DTYPE_INT32 = 3,
  TRYST_DTYPE_UINT8 = 4,
  TRYST_DTYPE_INT16 = 5,
  TRYST_DTYPE_INT8 = 6,
  TRYST_DTYPE_STRING = 7,
  TRYST_DTYPE_COMPLEX64 = 8,
  TRYST_DTYPE_INT64 = 9,
  TRYST_DTYPE_BOOL = 10,
  TRYST_DTYPE_QINT8 = 11,
  TRYST_DTYPE_QUINT8 = 12,
  TRYST_DTYPE_QINT32 = 13,
  TRYST_DTYPE_BFLOAT16 = 14,
  TRYST_DTYPE_QINT16 = 15,
  TRYST_DTYPE_QUINT16 = 16,
  TRYST_DTYPE_UINT16 = 17,
  TRYST_DTYPE_COMPLEX128 = 18,
  TRYST_DTYPE_HALF = 19,
  TRYST_DTYPE_RESOURCE = 20,
  TRYST_DTYPE_VARIANT = 21,
  TRYST_DTYPE_UINT32 = 22,
  TRYST_DTYPE_UINT64 = 23
} tryst_dtype_t;

// Copies the elements, which are in row-major order. With NULL, which strings need, they are zeros or empty.
tryst_status_t tryst_array_create(tryst_dtype_t dtype, int rank, const int64_t *dims, const void *elements,
                                  tryst_array_t **out_array);
void tryst_array_destroy(tryst_array_t *array);

// To and from literals, such as 0.5, [[1, 2], [3, 4]] and ["a", "b"].
tryst_status_t tryst_array_parse(tryst_dtype_t dtype, const char *literal, tryst_array_t **out_array);
tryst_status_t tryst_array_format(const tryst_array_t *array, char **out_literal);

// To and from NumPy's .npy files.
tryst_status_t tryst_array_load(const char *path, tryst_array_t **out_array);
tryst_status_t tryst_array_save(const tryst_array_t *array, const char *path);

tryst_dtype_t tryst_array_dtype(const tryst_array_t *array);
int tryst_array_rank(const tryst_array_t *array);
const int64_t *tryst_array_dims(const tryst_array_t *array);
int64_t tryst_array_count(const tryst_array_t *array);

// NULL for strings, resources and variants. The elements may be written to while no call or run uses the array.
void *tryst_array_elements(const tryst_array_t *array);

// NULL if the array has no such string. The bytes are followed by a zero. `out_size` may be NULL.
const char *tryst_array_string(const tryst_array_t *array, int64_t index, size_t *out_size);
tryst_status_t tryst_array_set_string(tryst_array_t *array, int64_t index, const char *bytes, size_t size);

// ---- Graphs
//
// A tensor is named "node" or "node:output". In a graph with a signature, that signature's names come first.

typedef struct tryst_graph tryst_graph_t;

// An empty graph. Option: plugin.
tryst_status_t tryst_graph_create(tryst_list_t options, tryst_graph_t **out_graph);

// Reads a GraphDef or a MetaGraph, binary or text, or a SavedModel's folder. Options: plugin, signature, tags;
// and shared-files, without which a model's variables are read now and become part of the graph.
tryst_status_t tryst_graph_load(const char *path, tryst_list_t options, tryst_graph_t **out_graph);

// As tryst_graph_load, from the contents of a file. No variables or assets come with them.
tryst_status_t tryst_graph_parse(const void *bytes, size_t size, tryst_list_t options, tryst_graph_t **out_graph);

// Writes a binary GraphDef.
tryst_status_t tryst_graph_save(const tryst_graph_t *graph, const char *path);
void tryst_graph_destroy(tryst_graph_t *graph);

// Checks a node and adds it. `op` names an op or one of the graph's functions. An input is a tensor, or "^node" for a
// node that must run first. `attrs` are such as "dtype=float", "shape=[?, 2]" and "transpose_a=true"; those that follow
// from the inputs may be left out. `device` is such as "/job:ps/task:0", or NULL for any.
tryst_status_t tryst_graph_add(tryst_graph_t *graph, const char *name, const char *op, tryst_list_t inputs,
                               tryst_list_t attrs, const char *device);
tryst_status_t tryst_graph_add_constant(tryst_graph_t *graph, const char *name, const tryst_array_t *value,
                                        const char *device);

// Adds a function that is a copy of the graph `body`. Its arguments are the placeholders that `inputs` names, and its
// results the tensors that `outputs` names. A call also runs all of the body's stateful nodes.
tryst_status_t tryst_graph_add_function(tryst_graph_t *graph, const char *name, const tryst_graph_t *body,
                                        tryst_list_t inputs, tryst_list_t outputs);

// The names in the graph's signature, sorted. The lists are empty if it has none, and last as long as the graph.
tryst_list_t tryst_graph_inputs(const tryst_graph_t *graph);
tryst_list_t tryst_graph_outputs(const tryst_graph_t *graph);

// Reads a literal or a .npy file as `tryst run --feed NAME=VALUE` does: the array gets the dtype of the tensor `name`,
// and must have a shape that this allows.
tryst_status_t tryst_graph_read_feed(const tryst_graph_t *graph, const char *name, const char *value,
                                     tryst_array_t **out_array);

// What `tryst inspect` prints. Options: json; or dot, with cluster and any of step and fetch.
tryst_status_t tryst_graph_describe(const tryst_graph_t *graph, tryst_list_t options, char **out_text);

// ---- Clients

typedef struct tryst_client tryst_client_t;

// `target` is the "HOST:PORT" of a master or a task, Tryst's or TensorFlow's. Nothing is sent until a call needs it.
// Options: tls-cert, tls-key, tls-ca.
tryst_status_t tryst_connect(const char *target, tryst_list_t options, tryst_client_t **out_client);

// Starts tasks inside this process: those that the devices of `graph` name, and at least one. They open no port.
// `graph` may be NULL. Options: the server flags, such as streams and memory-limit; and task, which may repeat, for a
// task such as "ps:1" that must be there in any case.
tryst_status_t tryst_embed(const tryst_graph_t *graph, tryst_list_t options, tryst_client_t **out_client);

// Stops the embedded tasks, once the kernels that they are running have returned.
void tryst_client_destroy(tryst_client_t *client);

// ---- Sessions and steps

typedef struct tryst_session tryst_session_t;
typedef struct tryst_step tryst_step_t;
typedef struct tryst_run tryst_run_t;

// Sends the graph as it is now. For a saved model, it also restores the variables and fills the tables.
// Options: name, for logs and the status page; isolate, which keeps the variables from other sessions, as a saved
// model's always are; strict-placement, which makes a device that does not exist an error; log-placement.
tryst_status_t tryst_session_open(tryst_client_t *client, const tryst_graph_t *graph, tryst_list_t options,
                                  int64_t timeout_ms, tryst_session_t **out_session);

// Ends the steps that are running, with CANCELLED, and fails later ones. Other threads may be using the session.
void tryst_session_close(tryst_session_t *session);

// Closes it too.
void tryst_session_destroy(tryst_session_t *session);

// Has the master check and plan a step that feeds and fetches these tensors and runs the `targets`, which are nodes.
// Option: trace, for tryst_run_trace.
tryst_status_t tryst_step_prepare(tryst_session_t *session, tryst_list_t feeds, tryst_list_t fetches,
                                  tryst_list_t targets, tryst_list_t options, int64_t timeout_ms,
                                  tryst_step_t **out_step);
void tryst_step_destroy(tryst_step_t *step);

// Runs the step and waits for it. There is one array for each name, in the same order. The caller destroys those that
// are fetched.
tryst_status_t tryst_step_run(tryst_step_t *step, tryst_array_t *const *feeds, int64_t timeout_ms,
                              tryst_array_t **out_fetches);

// Starts the step and returns at once. Any number of runs may be under way. The feeds may be destroyed afterwards, but
// not written to before the run is done.
//
// `done` may be NULL. Otherwise it is called once, when the run is done, unless that is destroyed first. It runs on a
// thread of the library's or before this returns, and holds up the client's other runs. It may read and destroy its
// run and start others, but must not wait for another run or destroy the client.
tryst_status_t tryst_step_start(tryst_step_t *step, tryst_array_t *const *feeds, int64_t timeout_ms,
                                void (*done)(tryst_run_t *run, void *context), void *context, tryst_run_t **out_run);

// Ends the run on every task, with CANCELLED, unless it is done already. It does not wait.
void tryst_run_cancel(tryst_run_t *run);
bool tryst_run_is_done(tryst_run_t *run);

// Waits until the run is done, and gives its status. `out_fetches` may be NULL; only one call gets the arrays.
tryst_status_t tryst_run_wait(tryst_run_t *run, tryst_array_t **out_fetches);

// Waits likewise, and gives what happened on all tasks, in the JSON format that ui.perfetto.dev opens.
tryst_status_t tryst_run_trace(tryst_run_t *run, char **out_json);

// Cancels it too. Afterwards its `done` is not running on another thread.
void tryst_run_destroy(tryst_run_t *run);

// ---- Jobs: graphs that a master runs to their end, with no client connected. docs/jobs.md is their manual.

// What a master has said of a job at one moment.
typedef struct tryst_job tryst_job_t;

typedef enum {
  TRYST_JOB_QUEUED = 1,
  TRYST_JOB_RUNNING = 2,
  TRYST_JOB_SUCCEEDED = 3,
  TRYST_JOB_FAILED = 4,
  TRYST_JOB_CANCELLED = 5
} tryst_job_state_t;

// There is one array for each feed. Options: init, step, report and fetch, which may repeat; steps, timeout, name,
// request-id, checkpoint, checkpoint-every, checkpoint-keep, resume, retries. With no init, step or fetch, the results
// are the outputs of the graph's signature. `timeout_ms` limits this call, and the option the job.
tryst_status_t tryst_job_submit(tryst_client_t *client, const tryst_graph_t *graph, tryst_list_t feeds,
                                tryst_array_t *const *values, tryst_list_t options, int64_t timeout_ms,
                                tryst_job_t **out_job);

// Option: results, which brings the results' values along.
tryst_status_t tryst_job_get(tryst_client_t *client, const char *id, tryst_list_t options, int64_t timeout_ms,
                             tryst_job_t **out_job);

// Borrows the job, and returns whether to go on.
typedef bool tryst_job_fn(void *context, const tryst_job_t *job);

// Visits the master's jobs, newest first. Option: state, such as "state=running".
tryst_status_t tryst_job_list(tryst_client_t *client, tryst_list_t options, tryst_job_fn *visit, void *context,
                              int64_t timeout_ms);

// Gives the job once it has ended in any way, with its results' values. Until then it shows it to `on_news`, which may
// be NULL, at once and as it changes; if that says to stop, the call fails with CANCELLED. The job goes on regardless.
// Option: reconnect-timeout, for how long to look for a master that has been lost; the default is 5m.
tryst_status_t tryst_job_wait(tryst_client_t *client, const char *id, tryst_list_t options, tryst_job_fn *on_news,
                              void *context, int64_t timeout_ms, tryst_job_t **out_job);

// Cancelling leaves a job that has ended as it is, and only such a job can be deleted. `out_job` may be NULL.
tryst_status_t tryst_job_cancel(tryst_client_t *client, const char *id, int64_t timeout_ms, tryst_job_t **out_job);
tryst_status_t tryst_job_delete(tryst_client_t *client, const char *id, int64_t timeout_ms, tryst_job_t **out_job);

// Frees this description. The master's job stays.
void tryst_job_destroy(tryst_job_t *job);

// The texts last as long as the description.
const char *tryst_job_id(const tryst_job_t *job);
const char *tryst_job_name(const tryst_job_t *job);
tryst_job_state_t tryst_job_state(const tryst_job_t *job);
int64_t tryst_job_steps_done(const tryst_job_t *job);
int64_t tryst_job_steps(const tryst_job_t *job);
double tryst_job_steps_per_second(const tryst_job_t *job);

// The latest value of a scalar that the job reports. NaN if there is none.
double tryst_job_report(const tryst_job_t *job, const char *name);

// A new status that says why the job failed or was cancelled, or why it is starting again. Otherwise NULL.
tryst_status_t tryst_job_error(const tryst_job_t *job);

// `name` is one of the job's fetches.
tryst_status_t tryst_job_result(const tryst_job_t *job, const char *name, tryst_array_t **out_array);

// One line with all the fields of tryst.v1.Job.
tryst_status_t tryst_job_format_json(const tryst_job_t *job, char **out_json);

// ---- Eager execution
//
// A context runs single ops and functions on its devices: the CPU of this process, "/job:localhost", and those of a
// cluster. A handle stands for a tensor that stays on its device. Destroy handles before their context. Threads may
// call any of these at once, but for those that destroy.
//
// A device's name may be partial, such as "/job:ps", or NULL for the local one.

typedef struct tryst_context tryst_context_t;
typedef struct tryst_handle tryst_handle_t;

// Options, with the default first:
//   placement       silent, explicit, warn or silent-for-int32: whether an input on another device is copied
//   mirroring       none or all: whether such a copy is kept for as long as its handle
//   execution       sync or async
//   soft-placement  on or off: whether an op for a device that does not exist runs on another
//   log-placement   off or on
// Also cluster, listen, http, allow-user, insecure, keep-alive, the TLS flags, and the server flags for the local
// device, which listens only if there is a cluster.
tryst_status_t tryst_context_create(tryst_list_t options, int64_t timeout_ms, tryst_context_t **out_context);

// Cancels the ops that have not ended, and frees what the tasks keep for the context.
void tryst_context_destroy(tryst_context_t *context);

// The full names. They last as long as the context.
tryst_list_t tryst_context_devices(const tryst_context_t *context);

// Overrides placement and mirroring for the calling thread. One that is not given is the context's again.
tryst_status_t tryst_context_set_thread_options(tryst_context_t *context, tryst_list_t options);

// Makes all the graph's functions known to the context and its tasks.
tryst_status_t tryst_context_add_functions(tryst_context_t *context, const tryst_graph_t *graph, int64_t timeout_ms);

// Runs an op or a function, with `attrs` as for tryst_graph_add. An op that takes a resource runs on that resource's
// device. `output_count` must be the number of outputs that it has.
//
// In an asynchronous context, this and the next two only check their arguments and return. The work is done in the
// order of the calls, within the timeout, and its handles then become ready or carry its error.
tryst_status_t tryst_context_execute(tryst_context_t *context, const char *op, tryst_handle_t *const *inputs,
                                     size_t input_count, tryst_list_t attrs, const char *device, int64_t timeout_ms,
                                     tryst_handle_t **out_outputs, size_t output_count);
tryst_status_t tryst_handle_create(tryst_context_t *context, const tryst_array_t *value, const char *device,
                                   int64_t timeout_ms, tryst_handle_t **out_handle);
tryst_status_t tryst_handle_copy(tryst_handle_t *handle, const char *device, int64_t timeout_ms,
                                 tryst_handle_t **out_copy);

// Waits for the asynchronous work so far, and gives and clears the first error since the last wait. Once an op without
// outputs has failed, all later work fails too until this is called.
tryst_status_t tryst_context_wait(tryst_context_t *context, int64_t timeout_ms);

// The tensor lasts until the ops that use it have ended.
void tryst_handle_destroy(tryst_handle_t *handle);

bool tryst_handle_is_ready(const tryst_handle_t *handle);

// These wait until the handle is ready, and give the error that it carries.
tryst_status_t tryst_handle_wait(const tryst_handle_t *handle, int64_t timeout_ms);
tryst_status_t tryst_handle_read(const tryst_handle_t *handle, int64_t timeout_ms, tryst_array_t **out_array);

// But for the dtype, these are NULL or -1 unless the handle is ready and carries no error.
tryst_dtype_t tryst_handle_dtype(const tryst_handle_t *handle);
const char *tryst_handle_device(const tryst_handle_t *handle);
int tryst_handle_rank(const tryst_handle_t *handle);
const int64_t *tryst_handle_dims(const tryst_handle_t *handle);

#ifdef __cplusplus
}
#endif

#endif
