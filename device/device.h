// The one CPU device of a task: the streams that run kernels, and the memory budget. The device has no name of its own,
// because different sessions may give it different names.
#pragma once

#include "base/cancel.h"
#include "base/env.h"
#include "base/streams.h"
#include "device/isa.h"
#include "tensor/memory.h"

// A field that is zero or NULL gets its default.
typedef struct {
  int stream_count;     // Default: the number of cores that the process may use.
  size_t memory_limit;  // Default: seven eighths of the cgroup's limit or of the machine's memory.
  const char *max_isa;  // The `cap` of tr_isa_choose.

  // The folders in which ops may use files. The array is borrowed and ends with NULL, and each path is as realpath
  // returns it. By default, ops may use files anywhere.
  const char *const *allowed_folders;
} tr_device_options_t;

typedef struct {
  const tr_env_t *env;
  tr_streams_t *streams;  // The streams that run kernels.
  tr_memory_t *memory;
  struct tr_constants *constants;  // See device/constants.h.
  tr_isa_t isa;
  const char *const *allowed_folders;
  tr_timer_t trim_timer;
  atomic_bool is_trim_pending;  // Spares the steps from taking the lock of that timer.
  // Set while a profile is being captured. It outlives all steps, and locks itself, so relaxed accesses suffice.
  _Atomic(struct tr_profile *) profile;

  tr_cancel_t stopping;  // Fires when the device begins to drain.
  tr_mutex_t mutex;      // Guards `background_count`.
  size_t background_count;
  tr_condition_t background_ended;
} tr_device_t;

// The device borrows `env` until it is drained.
tr_status_t tr_device_create(const tr_env_t *env, tr_device_options_t options, tr_device_t **out_device);

// Fires `stopping`, waits for the device's background work and for the blocking streams, and then ends the device's own
// streams. No step may be running, and none may start later.
void tr_device_drain(tr_device_t *device);

// Drains the device, if that has not been done, and frees it.
void tr_device_destroy(tr_device_t *device);

// Call tr_device_begin_background and tr_device_end_background around work that belongs to no step, such as
// prefetching. The work must end once `stopping` fires, because tr_device_drain waits for it.
void tr_device_begin_background(tr_device_t *device);
void tr_device_end_background(tr_device_t *device);

// Starts a timer that returns pooled memory to the system if it stays unused.
void tr_device_trim_later(tr_device_t *device);
