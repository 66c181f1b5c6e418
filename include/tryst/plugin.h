// All that a plugin of custom ops needs. A plugin is a shared library that defines `tryst_plugin`; it links against
// nothing of Tryst's. See docs/plugins.md.
#ifndef TRYST_PLUGIN_H
#define TRYST_PLUGIN_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

// It changes whenever anything here does. A server refuses a plugin of another version.
enum { TRYST_PLUGIN_VERSION = 1 };

// The numbers are TensorFlow's, and its other dtypes and status codes may be used as well.
enum {
  TRYST_FLOAT = 1,
  TRYST_DOUBLE = 2,
  TRYST_INT32 = 3,
  TRYST_UINT8 = 4,
  TRYST_STRING = 7,
  TRYST_INT64 = 9,
  TRYST_BOOL = 10
};
enum {
  TRYST_INVALID_ARGUMENT = 3,
  TRYST_NOT_FOUND = 5,
  TRYST_RESOURCE_EXHAUSTED = 8,
  TRYST_FAILED_PRECONDITION = 9,
  TRYST_OUT_OF_RANGE = 11,
  TRYST_INTERNAL = 13
};

// NULL is success. A failure is returned, or passed to `done`, exactly once.
typedef struct tryst_failure *tryst_status_t;

typedef struct tryst_node tryst_node_t;  // Valid during `create`.
typedef struct tryst_call tryst_call_t;  // One run of a kernel; valid until `compute` returns, or `done` is called.

// A view that is valid as long as its call. Inputs must not be written to.
typedef struct {
  int32_t dtype;
  int32_t rank;
  const int64_t *dims;
  int64_t count;  // Of elements.
  void *data;     // In row-major order. NULL for strings, resources and variants.
} tryst_tensor_t;

// Borrowed, and not always followed by a zero.
typedef struct {
  const char *data;
  size_t size;
} tryst_bytes_t;

// What the server does for a kernel. The functions of one call must not be used by two threads at once.
typedef struct {
  tryst_status_t (*error)(int code, const char *message);  // Copies the message.

  // They fail if the node has no such attr. `attr_int` also reads a bool or a dtype.
  tryst_status_t (*attr_int)(const tryst_node_t *node, const char *name, int64_t *out_value);
  tryst_status_t (*attr_float)(const tryst_node_t *node, const char *name, float *out_value);
  tryst_status_t (*attr_string)(const tryst_node_t *node, const char *name, tryst_bytes_t *out_value);

  int (*input_count)(const tryst_call_t *call);
  tryst_status_t (*input)(const tryst_call_t *call, int index, tryst_tensor_t *out_tensor);
  tryst_status_t (*input_string)(const tryst_call_t *call, int index, int64_t element, tryst_bytes_t *out_value);

  // Makes an output of the dtype that the signature gives it, filled with zeros. A kernel must make each one.
  tryst_status_t (*output)(tryst_call_t *call, int index, int rank, const int64_t *dims, tryst_tensor_t *out_tensor);
  tryst_status_t (*set_output_string)(tryst_call_t *call, int index, int64_t element, tryst_bytes_t value);

  // A failure once the step has failed, been cancelled or passed its deadline. Long work should ask now and then.
  tryst_status_t (*cancellation)(const tryst_call_t *call);

  // The rest is only for a kernel with `start`.

  // Has `hook` called, on any thread, if the step is cancelled before `done`. Once for each call. False, and `hook` is
  // never called, if the step is cancelled already.
  bool (*watch)(tryst_call_t *call, void (*hook)(void *argument), void *argument);

  // Ends the call, from any thread. It waits for a `hook` that is running on another, so hold no lock that this takes.
  void (*done)(tryst_call_t *call, tryst_status_t status);
} tryst_host_t;

typedef struct {
  // Such as "Scale(x: T) -> (y: T); T: {float, double}; factor: float = 2". Start it with "stateful " unless the
  // outputs depend only on the inputs and the attrs.
  const char *signature;

  // Each node has a state of this size, which starts zeroed. Runs may overlap, so what they change needs a lock.
  size_t state_size;
  tryst_status_t (*create)(const tryst_host_t *host, const tryst_node_t *node, void *state);  // Optional.
  void (*destroy)(void *state);  // Optional. Also called when `create` fails.

  // Exactly one of these two. Neither may wait for another node. `start` must be brief, and see to it that `done` is
  // called, soon after a cancellation at the latest.
  tryst_status_t (*compute)(const tryst_host_t *host, tryst_call_t *call, void *state);
  void (*start)(const tryst_host_t *host, tryst_call_t *call, void *state);

  bool is_blocking;  // It waits on files or the like, so it runs on threads that are kept for that.
} tryst_kernel_t;

typedef struct {
  int version;                    // TRYST_PLUGIN_VERSION.
  const tryst_kernel_t *kernels;  // They end with a zeroed one.
} tryst_plugin_t;

__attribute__((visibility("default"))) extern const tryst_plugin_t tryst_plugin;

#ifdef __cplusplus
}
#endif

#endif
