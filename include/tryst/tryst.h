// libtryst runs TensorFlow graphs, on a cluster or inside the calling process. Link with `pkg-config --libs tryst`.
// docs/library.md is the manual.
//
// These rules hold throughout, unless a comment says otherwise:
// - A function borrows its arguments only until it returns. Its results are its last parameters, whose names start
//   with `out_`. The caller owns them, and they are NULL after a failure.
// - Destroy a run before its step, a step before its session, and a session before its client and its graph.
//   Every destroy function accepts NULL.
// - Any number of threads may use an object at once, as long as none of them changes or destroys it.
#ifndef TRYST_TRYST_H
#define TRYST_TRYST_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define TRYST_VERSION "0.1.0"

// Returns the version of the loaded library, which may be later than this header's.
const char *tryst_version(void);

// Frees a string that the library has returned through a `char **`.
void tryst_free(void *text);

// An array of strings that ends with NULL. A NULL list is empty. TRYST_LIST makes a list in C.
//
// Many functions take a list of options. An option is "name=value" or just "name", and means the same as the `tryst`
// command's flag of that name. An unknown option is an error.
typedef const char *const *tryst_list_t;
#define TRYST_LIST(...) ((const char *const[]){__VA_ARGS__, NULL})

// Timeouts are in milliseconds, and a call whose timeout passes fails with DEADLINE_EXCEEDED. TRYST_FOREVER, like any
// negative timeout, never passes.
#define TRYST_FOREVER (-1)

// Lets the program end this thread's waits, as on Ctrl-C. While the thread waits in a call for a session, a step or a
// job, it calls `should_stop` about twenty times a second. Once that returns true, it must go on doing so until the
// call has failed with CANCELLED. A step that is interrupted ends on every task. NULL removes the check. Runs and eager
// contexts do not use it.
void tryst_set_interrupt_check(bool (*should_stop)(void *context), void *context);

// ---- Errors

// The outcome of a call. NULL means success. Any other status is a failure, which the caller must free.
typedef struct tryst_failure *tryst_status_t;

// The kinds of failure. They have the same numbers in gRPC and TensorFlow.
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

// Returns a message that is meant for people. It is valid as long as the status.
const char *tryst_status_message(tryst_status_t status);

void tryst_status_free(tryst_status_t status);

// ---- Arrays: tensors in the memory of this process

typedef struct tryst_array tryst_array_t;

// The types of an array's elements. They have the same numbers in TensorFlow.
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
  TRYST_DTYPE_UINT64 = 23,
  TRYST_DTYPE_FLOAT8_E5M2 = 24,
  TRYST_DTYPE_FLOAT8_E4M3FN = 25
} tryst_dtype_t;

// Makes an array and copies `elements`, which are in row-major order. If `elements` is NULL, the array holds zeros or
// empty strings. For strings it must be NULL; fill them in with tryst_array_set_string.
tryst_status_t tryst_array_create(tryst_dtype_t dtype, int rank, const int64_t *dims, const void *elements,
                                  tryst_array_t **out_array);
void tryst_array_destroy(tryst_array_t *array);

// Makes an array of numbers or bools over the program's own memory. The library never writes to `elements`. It copies
// them only if they take 16 bytes or less, are not aligned for their dtype, or are bools other than 0 and 1.
//
// Unless this fails, `release` is called once, when the array has been destroyed and nothing reads the elements any
// more. That is usually within the array's tryst_array_destroy. If a kernel of a cancelled step or a socket still has
// them, it is within a later tryst_array_destroy or tryst_client_destroy, on any of the program's threads. `release`
// may be NULL.
tryst_status_t tryst_array_wrap(tryst_dtype_t dtype, int rank, const int64_t *dims, const void *elements,
                                void (*release)(void *context), void *context, tryst_array_t **out_array);

// Makes an array from a literal such as 0.5, [[1, 2], [3, 4]] or ["a", "b"].
tryst_status_t tryst_array_parse(tryst_dtype_t dtype, const char *literal, tryst_array_t **out_array);

// Writes an array as a literal. Free the result with tryst_free.
tryst_status_t tryst_array_format(const tryst_array_t *array, char **out_literal);

// Reads an array from a NumPy .npy file.
tryst_status_t tryst_array_load(const char *path, tryst_array_t **out_array);

// Writes an array to a NumPy .npy file.
tryst_status_t tryst_array_save(const tryst_array_t *array, const char *path);

tryst_dtype_t tryst_array_dtype(const tryst_array_t *array);
int tryst_array_rank(const tryst_array_t *array);
const int64_t *tryst_array_dims(const tryst_array_t *array);
int64_t tryst_array_count(const tryst_array_t *array);  // The number of elements.

// Returns the elements in row-major order, or NULL for an array of strings, resources or variants. You may write to
// them while no call or run is using the array, unless they are wrapped ones that the program may not write to.
void *tryst_array_elements(const tryst_array_t *array);

// Returns the string at a row-major index, or NULL if the array has no such string. A zero byte follows the string.
// `out_size` may be NULL.
const char *tryst_array_string(const tryst_array_t *array, int64_t index, size_t *out_size);

// Copies `size` bytes into the string at a row-major index.
tryst_status_t tryst_array_set_string(tryst_array_t *array, int64_t index, const char *bytes, size_t size);

// ---- Graphs
//
// A tensor is named "node" or "node:output". If the graph has a signature, a name is first looked up among the
// signature's inputs or outputs.

typedef struct tryst_graph tryst_graph_t;

// Makes an empty graph. Option: plugin.
tryst_status_t tryst_graph_create(tryst_list_t options, tryst_graph_t **out_graph);

// Reads a GraphDef or a MetaGraph, in binary or text form, or a SavedModel's folder. Options: plugin, signature, tags,
// shared-files. The model's variables are not read yet, so its files must stay as they are until its sessions are open
// and its jobs are submitted. Those calls send the values. With shared-files, the tasks read them themselves.
tryst_status_t tryst_graph_load(const char *path, tryst_list_t options, tryst_graph_t **out_graph);

// Works like tryst_graph_load on the contents of a file, so no variables or assets are loaded.
tryst_status_t tryst_graph_parse(const void *bytes, size_t size, tryst_list_t options, tryst_graph_t **out_graph);

// Writes the graph to a file, as a binary GraphDef. Unless a model was loaded with shared-files, the file holds the
// values of its variables as constants.
tryst_status_t tryst_graph_save(const tryst_graph_t *graph, const char *path);

void tryst_graph_destroy(tryst_graph_t *graph);

// Checks a node and adds it to the graph. `op` names an op or one of the graph's functions. Each input is a tensor, or
// "^node" for a node that must run first. `attrs` are strings such as "dtype=float", "shape=[?, 2]" and
// "transpose_a=true". You may leave out attrs that can be inferred from the inputs. `device` is a name such as
// "/job:ps/task:0", or NULL to let the master choose.
tryst_status_t tryst_graph_add(tryst_graph_t *graph, const char *name, const char *op, tryst_list_t inputs,
                               tryst_list_t attrs, const char *device);

// Adds a Const node that holds a copy of `value`. `device` may be NULL.
tryst_status_t tryst_graph_add_constant(tryst_graph_t *graph, const char *name, const tryst_array_t *value,
                                        const char *device);

// Adds a function whose body is a copy of the graph `body`. Its arguments are the placeholders that `inputs` names, and
// its results are the tensors that `outputs` names. Calling the function also runs all of the body's stateful nodes.
tryst_status_t tryst_graph_add_function(tryst_graph_t *graph, const char *name, const tryst_graph_t *body,
                                        tryst_list_t inputs, tryst_list_t outputs);

// Returns the sorted names of the signature's inputs, or an empty list if the graph has no signature. The list is valid
// as long as the graph.
tryst_list_t tryst_graph_inputs(const tryst_graph_t *graph);

// Returns the sorted names of the signature's outputs, or an empty list if the graph has no signature. The list is
// valid as long as the graph.
tryst_list_t tryst_graph_outputs(const tryst_graph_t *graph);

// Makes an array to feed to the tensor `name`, as `tryst run --feed NAME=VALUE` does. `value` is a literal or the path
// of a .npy file. The array is converted to the dtype of the tensor, and its shape must be one that the tensor allows.
tryst_status_t tryst_graph_read_feed(const tryst_graph_t *graph, const char *name, const char *value,
                                     tryst_array_t **out_array);

// Readies an array for the tensor `name`, as tryst_graph_read_feed does with a file's. If the array has another dtype,
// it is converted in place. That may round numbers, and refuses any other change of a value.
tryst_status_t tryst_graph_fit_feed(const tryst_graph_t *graph, const char *name, tryst_array_t *array);

// Gives the text that `tryst inspect` prints. Free it with tryst_free. Options: either json, or dot together with
// cluster and any number of step and fetch.
tryst_status_t tryst_graph_describe(const tryst_graph_t *graph, tryst_list_t options, char **out_text);

// ---- Clients

typedef struct tryst_client tryst_client_t;

// Makes a client for the master or task at `target`, which is "HOST:PORT". The server may be Tryst's or TensorFlow's.
// Nothing is sent until a later call needs the server. Options: tls-cert, tls-key, tls-ca.
tryst_status_t tryst_connect(const char *target, tryst_list_t options, tryst_client_t **out_client);

// Starts tasks inside this process, and makes a client for them. It starts the tasks that the devices of `graph` name,
// and always at least one. They open no port. `graph` may be NULL. Options: the server flags, such as streams and
// memory-limit; and task, which may repeat, and starts a task such as "ps:1" even if the graph does not name it.
tryst_status_t tryst_embed(const tryst_graph_t *graph, tryst_list_t options, tryst_client_t **out_client);

// Also stops the client's embedded tasks, and waits for the kernels that they are running.
void tryst_client_destroy(tryst_client_t *client);

// ---- Sessions and steps

typedef struct tryst_session tryst_session_t;
typedef struct tryst_step tryst_step_t;
typedef struct tryst_run tryst_run_t;

// Opens a session and sends the graph as it is now, so nodes that are added later are not part of the session. For a
// saved model, this also restores the variables and fills the tables. Options:
//   name              what logs and the status page call the session
//   isolate           share no variables with other sessions; a saved model's session never shares them
//   strict-placement  fail if a node asks for a device that does not exist
//   log-placement     have the master log each node's device
tryst_status_t tryst_session_open(tryst_client_t *client, const tryst_graph_t *graph, tryst_list_t options,
                                  int64_t timeout_ms, tryst_session_t **out_session);

// Writes the session's SavedModel to `folder`, with the values that its variables and tables have now. The folder must
// be new or empty, and the model's own files must still be there. Steps that run meanwhile may be included in part.
tryst_status_t tryst_session_export(tryst_session_t *session, const char *folder, int64_t timeout_ms);

// Ends the session's running steps with CANCELLED, and makes later steps fail. It is safe to call while other threads
// are using the session.
void tryst_session_close(tryst_session_t *session);

// Closes the session if it is still open, and frees it.
void tryst_session_destroy(tryst_session_t *session);

// Has the master check and plan a step, which can then run any number of times. `feeds` and `fetches` name tensors, and
// `targets` names nodes to run. Option: trace, which tryst_run_trace needs.
tryst_status_t tryst_step_prepare(tryst_session_t *session, tryst_list_t feeds, tryst_list_t fetches,
                                  tryst_list_t targets, tryst_list_t options, int64_t timeout_ms,
                                  tryst_step_t **out_step);
void tryst_step_destroy(tryst_step_t *step);

// Runs the step and waits for it. `feeds` and `out_fetches` have one array for each name that was given to
// tryst_step_prepare, in the same order. The caller destroys the fetched arrays.
//
// Embedded tasks read the feeds where they are, and hand their own buffers over as the fetches. They copy the feeds
// only if the step may keep one, as in a variable, and a fetch only if something else shares it. The step's cheap nodes
// run on the calling thread.
tryst_status_t tryst_step_run(tryst_step_t *step, tryst_array_t *const *feeds, int64_t timeout_ms,
                              tryst_array_t **out_fetches);

// Starts a run of the step and returns at once. Any number of runs may be under way. You may destroy the feeds as soon
// as this returns, but must not write to them until the run is done.
//
// `done` may be NULL. Otherwise it is called once when the run is done, unless the run is destroyed first. It is called
// on one of the library's threads, or on the calling thread before this function returns. The client's other runs
// cannot finish while it is running. It may read and destroy its own run and start new ones, but it must not wait for
// another run or destroy the client.
tryst_status_t tryst_step_start(tryst_step_t *step, tryst_array_t *const *feeds, int64_t timeout_ms,
                                void (*done)(tryst_run_t *run, void *context), void *context, tryst_run_t **out_run);

// Ends the run on every task with CANCELLED, unless it is done already. This does not wait for the run to end.
void tryst_run_cancel(tryst_run_t *run);

bool tryst_run_is_done(tryst_run_t *run);

// Waits until the run is done, and returns its status. `out_fetches` may be NULL. The first call that passes
// `out_fetches` gets the arrays, and later calls get NULLs.
tryst_status_t tryst_run_wait(tryst_run_t *run, tryst_array_t **out_fetches);

// Waits until the run is done, and gives a trace of all its tasks in the JSON format that ui.perfetto.dev opens. Free
// the trace with tryst_free.
tryst_status_t tryst_run_trace(tryst_run_t *run, char **out_json);

// Cancels the run if it is not done, and frees it. Once this returns, the run's `done` callback is not running on any
// other thread.
void tryst_run_destroy(tryst_run_t *run);

// ---- Jobs: graphs that a master runs to their end, with no client connected. docs/jobs.md is their manual.

// A snapshot of a job, as the master described it at one moment.
typedef struct tryst_job tryst_job_t;

typedef enum {
  TRYST_JOB_QUEUED = 1,
  TRYST_JOB_RUNNING = 2,
  TRYST_JOB_SUCCEEDED = 3,
  TRYST_JOB_FAILED = 4,
  TRYST_JOB_CANCELLED = 5
} tryst_job_state_t;

// Submits a job. `values` has one array for each name in `feeds`. Options: init, step, report and fetch, which may
// repeat; and steps, export, timeout, name, request-id, checkpoint, checkpoint-every, checkpoint-keep,
// shared-checkpoint, resume and retries. If there is no init, step or fetch, the job's results are the outputs of the
// graph's signature. `timeout_ms` limits only this call, whereas the option timeout limits the job.
tryst_status_t tryst_job_submit(tryst_client_t *client, const tryst_graph_t *graph, tryst_list_t feeds,
                                tryst_array_t *const *values, tryst_list_t options, int64_t timeout_ms,
                                tryst_job_t **out_job);

// Gives a snapshot of the job with this id. Option: results, which includes the values of the job's results.
tryst_status_t tryst_job_get(tryst_client_t *client, const char *id, tryst_list_t options, int64_t timeout_ms,
                             tryst_job_t **out_job);

// A callback that is shown a job. The snapshot is valid only during the call. It returns true to continue, or false to
// stop.
typedef bool tryst_job_fn(void *context, const tryst_job_t *job);

// Calls `visit` for each of the master's jobs, newest first. Option: state, such as "state=running", which lists only
// the jobs in that state.
tryst_status_t tryst_job_list(tryst_client_t *client, tryst_list_t options, tryst_job_fn *visit, void *context,
                              int64_t timeout_ms);

// Waits until the job has succeeded, failed or been cancelled, and gives a snapshot with the values of its results.
// `on_update` may be NULL. Otherwise it is called at once, and again as the job changes. If it returns false, this call
// fails with CANCELLED, but the job keeps running. Option: reconnect-timeout, which is how long to try to reach a
// master that has been lost. Its default is 5m.
tryst_status_t tryst_job_wait(tryst_client_t *client, const char *id, tryst_list_t options, tryst_job_fn *on_update,
                              void *context, int64_t timeout_ms, tryst_job_t **out_job);

// Cancels a job. A job that has ended already stays as it is. `out_job` may be NULL.
tryst_status_t tryst_job_cancel(tryst_client_t *client, const char *id, int64_t timeout_ms, tryst_job_t **out_job);

// Deletes a job from the master. Only a job that has ended can be deleted. `out_job` may be NULL.
tryst_status_t tryst_job_delete(tryst_client_t *client, const char *id, int64_t timeout_ms, tryst_job_t **out_job);

// Frees the snapshot. The job on the master is not affected.
void tryst_job_destroy(tryst_job_t *job);

// The fields of a snapshot. A returned string is valid as long as the snapshot.
const char *tryst_job_id(const tryst_job_t *job);
const char *tryst_job_name(const tryst_job_t *job);
tryst_job_state_t tryst_job_state(const tryst_job_t *job);
int64_t tryst_job_steps_done(const tryst_job_t *job);
int64_t tryst_job_steps(const tryst_job_t *job);  // With "steps=all", this is -1 until the job has succeeded.
double tryst_job_steps_per_second(const tryst_job_t *job);

// Returns the latest value of a scalar that the job reports, or NaN if there is none.
double tryst_job_report(const tryst_job_t *job, const char *name);

// Returns a new status that says why the job failed, was cancelled or is being retried. Returns NULL for any other job.
tryst_status_t tryst_job_error(const tryst_job_t *job);

// Returns the name of one of the job's fetches, counted from 0, or NULL if it has fewer.
const char *tryst_job_result_name(const tryst_job_t *job, size_t index);

// Gives the value of one of the job's fetches. The snapshot must have the values of the results.
tryst_status_t tryst_job_result(const tryst_job_t *job, const char *name, tryst_array_t **out_array);

// Gives all the fields of tryst.v1.Job as one line of JSON. Free it with tryst_free.
tryst_status_t tryst_job_format_json(const tryst_job_t *job, char **out_json);

// Words a job's progress as `tryst wait` does, for a program that shows it to a user. Only one thread may use it.
typedef struct tryst_progress tryst_progress_t;

// With `columns`, the text redraws a bar of at most that width, and leaves its line open. With 0, it is a line every
// few seconds.
tryst_status_t tryst_progress_create(int columns, tryst_progress_t **out_progress);
void tryst_progress_destroy(tryst_progress_t *progress);

// Gives the text to print for the job's next snapshot, which is often empty. Free it with tryst_free.
tryst_status_t tryst_progress_update(tryst_progress_t *progress, const tryst_job_t *job, char **out_text);

// ---- Eager execution
//
// A context runs single ops and functions on its devices: the CPU of this process, "/job:localhost", and those of a
// cluster. A handle stands for a tensor that stays on its device. Destroy handles before their context. Threads may
// call the functions of this section at the same time, except for the destroy functions.
//
// A device's name may be partial, such as "/job:ps", or NULL for the local device.

typedef struct tryst_context tryst_context_t;
typedef struct tryst_handle tryst_handle_t;

// Makes a context. In these options, the first value is the default:
//   placement       silent, explicit, warn or silent-for-int32: whether an input on another device is copied
//   mirroring       none or all: whether such a copy is kept until its handle is destroyed
//   execution       sync or async
//   soft-placement  on or off: whether an op for a device that does not exist runs on another
//   log-placement   off or on
// The other options are cluster, listen, http, allow-user, insecure, keep-alive, the TLS flags and the server flags.
// The server flags apply to the local device, which listens on a port only if there is a cluster.
tryst_status_t tryst_context_create(tryst_list_t options, int64_t timeout_ms, tryst_context_t **out_context);

// Cancels the ops that have not ended, and frees what the tasks keep for the context.
void tryst_context_destroy(tryst_context_t *context);

// Returns the full names of the context's devices. The list is valid as long as the context.
tryst_list_t tryst_context_devices(const tryst_context_t *context);

// Overrides the options placement and mirroring for the calling thread. An option that is not given goes back to the
// context's value.
tryst_status_t tryst_context_set_thread_options(tryst_context_t *context, tryst_list_t options);

// Makes all the graph's functions known to the context and its tasks.
tryst_status_t tryst_context_add_functions(tryst_context_t *context, const tryst_graph_t *graph, int64_t timeout_ms);

// Runs an op or a function. `attrs` have the same form as in tryst_graph_add. An op that takes a resource runs on that
// resource's device. `output_count` must be the number of outputs of the op.
//
// In an asynchronous context, tryst_context_execute, tryst_handle_create and tryst_handle_copy only check their
// arguments, queue the work and return. The work is done in the order of the calls, and within the timeout. Its handles
// then become ready, and carry its error if it failed.
tryst_status_t tryst_context_execute(tryst_context_t *context, const char *op, tryst_handle_t *const *inputs,
                                     size_t input_count, tryst_list_t attrs, const char *device, int64_t timeout_ms,
                                     tryst_handle_t **out_outputs, size_t output_count);

// Makes a handle for the value on a device.
tryst_status_t tryst_handle_create(tryst_context_t *context, const tryst_array_t *value, const char *device,
                                   int64_t timeout_ms, tryst_handle_t **out_handle);

// Makes a handle for a copy of the tensor on a device.
tryst_status_t tryst_handle_copy(tryst_handle_t *handle, const char *device, int64_t timeout_ms,
                                 tryst_handle_t **out_copy);

// Waits for all asynchronous work that has been queued so far. Returns the first error since the last wait, and clears
// it. After an op without outputs has failed, all later work fails too until this function is called.
tryst_status_t tryst_context_wait(tryst_context_t *context, int64_t timeout_ms);

// Frees the handle. Its tensor is kept until the ops that use it have ended.
void tryst_handle_destroy(tryst_handle_t *handle);

bool tryst_handle_is_ready(const tryst_handle_t *handle);

// Waits until the handle is ready, and returns the error that it carries, if any.
tryst_status_t tryst_handle_wait(const tryst_handle_t *handle, int64_t timeout_ms);

// Waits like tryst_handle_wait, and then gives the tensor's value as an array.
tryst_status_t tryst_handle_read(const tryst_handle_t *handle, int64_t timeout_ms, tryst_array_t **out_array);

// The dtype is known even before the handle is ready.
tryst_dtype_t tryst_handle_dtype(const tryst_handle_t *handle);

// Returns NULL unless the handle is ready and carries no error.
const char *tryst_handle_device(const tryst_handle_t *handle);

// Returns -1 unless the handle is ready and carries no error.
int tryst_handle_rank(const tryst_handle_t *handle);

// Returns NULL unless the handle is ready and carries no error.
const int64_t *tryst_handle_dims(const tryst_handle_t *handle);

#ifdef __cplusplus
}
#endif

#endif
