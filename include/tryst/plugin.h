// The whole interface for a plugin of custom ops. A plugin is a shared library that defines the variable
// `tryst_plugin`. It does not link against Tryst, but calls the server through the function pointers of tryst_host_t.
// docs/plugins.md is the manual.
#ifndef TRYST_PLUGIN_H
#define TRYST_PLUGIN_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

// The version changes whenever this interface does. A server refuses a plugin that was built for another version.
enum { TRYST_PLUGIN_VERSION = 1 };

// Common dtypes. They have TensorFlow's numbers, and you may use the numbers of its other dtypes too.
enum {
  TRYST_FLOAT = 1,
  TRYST_DOUBLE = 2,
  TRYST_INT32 = 3,
  TRYST_UINT8 = 4,
  TRYST_STRING = 7,
  TRYST_INT64 = 9,
  TRYST_BOOL = 10
};

// Common status codes. They have TensorFlow's numbers, and you may use the numbers of its other codes too.
enum {
  TRYST_INVALID_ARGUMENT = 3,
  TRYST_NOT_FOUND = 5,
  TRYST_RESOURCE_EXHAUSTED = 8,
  TRYST_FAILED_PRECONDITION = 9,
  TRYST_OUT_OF_RANGE = 11,
  TRYST_INTERNAL = 13
};

// NULL means success. A kernel must return each failure that it gets, or pass it to `done`, exactly once.
typedef struct tryst_failure *tryst_status_t;

// The node that a kernel is created for. It is valid only during `create`.
typedef struct tryst_node tryst_node_t;

// One run of a kernel. It is valid until `compute` returns or `done` is called.
typedef struct tryst_call tryst_call_t;

// A view of an input or an output. It is valid as long as its call. A kernel must not write to an input.
typedef struct {
  int32_t dtype;
  int32_t rank;
  const int64_t *dims;
  int64_t count;  // The number of elements.
  void *data;     // The elements in row-major order, or NULL for strings, resources and variants.
} tryst_tensor_t;

// A borrowed string. It is not always followed by a zero byte.
typedef struct {
  const char *data;
  size_t size;
} tryst_bytes_t;

// The functions that the server offers to a kernel. Two threads must not use them on the same call at once.
typedef struct {
  // Makes a failure with a copy of the message.
  tryst_status_t (*error)(int code, const char *message);

  // Each `attr_` function fails if the node has no such attr. `attr_int` also reads a bool or a dtype.
  tryst_status_t (*attr_int)(const tryst_node_t *node, const char *name, int64_t *out_value);
  tryst_status_t (*attr_float)(const tryst_node_t *node, const char *name, float *out_value);
  tryst_status_t (*attr_string)(const tryst_node_t *node, const char *name, tryst_bytes_t *out_value);

  int (*input_count)(const tryst_call_t *call);
  tryst_status_t (*input)(const tryst_call_t *call, int index, tryst_tensor_t *out_tensor);
  tryst_status_t (*input_string)(const tryst_call_t *call, int index, int64_t element, tryst_bytes_t *out_value);

  // Makes an output that is filled with zeros and has the dtype that the signature gives it. A kernel must make every
  // one of its outputs.
  tryst_status_t (*output)(tryst_call_t *call, int index, int rank, const int64_t *dims, tryst_tensor_t *out_tensor);
  tryst_status_t (*set_output_string)(tryst_call_t *call, int index, int64_t element, tryst_bytes_t value);

  // Returns a failure if the step has failed, has been cancelled or has passed its deadline. A kernel that works for
  // long should call this now and then.
  tryst_status_t (*cancellation)(const tryst_call_t *call);

  // Only for a kernel with `start`, and at most once for each call. Arranges for `hook` to be called, on any thread, if
  // the step is cancelled before `done`. If the step is cancelled already, this returns false and `hook` is never
  // called.
  bool (*watch)(tryst_call_t *call, void (*hook)(void *argument), void *argument);

  // Only for a kernel with `start`. Ends the call, and may be called on any thread. If `hook` is running on another
  // thread, this waits for it to return, so do not hold a lock that `hook` takes.
  void (*done)(tryst_call_t *call, tryst_status_t status);
} tryst_host_t;

// One op and its kernel.
typedef struct {
  // The op's signature, such as "Scale(x: T) -> (y: T); T: {float, double}; factor: float = 2". Put the word "stateful"
  // in front unless the outputs depend only on the inputs and the attrs.
  const char *signature;

  // Each node gets this many bytes of state, which start as zeros. Several runs of a node may overlap, so state that
  // they change needs a lock.
  size_t state_size;

  // Optional. Sets up a node's state before its first run.
  tryst_status_t (*create)(const tryst_host_t *host, const tryst_node_t *node, void *state);

  // Optional. Frees what a node's state holds. It is also called if `create` fails.
  void (*destroy)(void *state);

  // A synchronous kernel, which makes its outputs and returns. It must not wait for another node. Set exactly one of
  // `compute` and `start`.
  tryst_status_t (*compute)(const tryst_host_t *host, tryst_call_t *call, void *state);

  // An asynchronous kernel. It must return quickly, without waiting for another node. It must make sure that `done` is
  // called, at the latest soon after the step is cancelled.
  void (*start)(const tryst_host_t *host, tryst_call_t *call, void *state);

  // Set this if the kernel waits for files or the like. It then runs on threads that are kept for blocking work.
  bool is_blocking;
} tryst_kernel_t;

typedef struct {
  int version;                    // Set this to TRYST_PLUGIN_VERSION.
  const tryst_kernel_t *kernels;  // An array that ends with a zeroed entry.
} tryst_plugin_t;

// Every plugin defines this variable.
__attribute__((visibility("default"))) extern const tryst_plugin_t tryst_plugin;

#ifdef __cplusplus
}
#endif

#endif
