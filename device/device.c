#include "device/device.h"

#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "device/cgroup.h"
#include "device/constants.h"

enum { TRIM_PERIOD_SECONDS = 5 };

// An eighth of the memory is left for code, stacks, gRPC's buffers and what the allocator keeps.
static size_t usable_memory(tr_cgroup_limits_t limits) {
  return (size_t)TR_MIN(limits.memory, (int64_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE)) / 8 * 7;
}

static tr_status_t start(tr_device_t *device, tr_device_options_t options) {
  device->allowed_folders = options.allowed_folders;
  tr_cgroup_limits_t limits = tr_own_cgroup_limits();
  TR_TRY(tr_isa_choose(options.max_isa, &device->isa));
  TR_TRY(tr_memory_create(options.memory_limit ? options.memory_limit : usable_memory(limits), &device->memory));
  if (!(device->constants = tr_constants_create(device->memory))) return tr_out_of_memory();
  tr_streams_options_t compute = {.name = "tryst-stream",
                                  .count = options.stream_count ? options.stream_count : tr_usable_cores()};
  return tr_streams_create(compute, &device->streams);
}

tr_status_t tr_device_create(const tr_env_t *env, tr_device_options_t options, tr_device_t **out_device) {
  *out_device = NULL;
  tr_device_t *device = TR_NEW(tr_device_t);
  if (!device) return tr_out_of_memory();
  device->env = env;
  tr_status_t status = start(device, options);
  if (status) {
    tr_device_destroy(device);
    return status;
  }
  *out_device = device;
  return TR_OK;
}

void tr_device_begin_background(tr_device_t *device) {
  tr_lock(&device->mutex);
  device->background_count++;
  tr_unlock(&device->mutex);
}

void tr_device_end_background(tr_device_t *device) {
  tr_lock(&device->mutex);
  if (--device->background_count == 0) tr_broadcast(&device->background_ended);
  tr_unlock(&device->mutex);
}

void tr_device_drain(tr_device_t *device) {
  if (!device->streams) return;
  tr_cancel_fire(&device->stopping, tr_error(TR_UNAVAILABLE, "the task is stopping"));
  tr_lock(&device->mutex);
  while (device->background_count) tr_wait(&device->background_ended, &device->mutex);
  tr_unlock(&device->mutex);
  tr_streams_drain(device->env->blocking_streams);
  tr_streams_destroy(device->streams);
  device->streams = NULL;
  tr_timer_stop(device->env->timers, &device->trim_timer);
}

void tr_device_destroy(tr_device_t *device) {
  if (!device) return;
  tr_device_drain(device);
  tr_cancel_deinit(&device->stopping);
  tr_release((tr_object_t *)device->constants);
  tr_memory_release(device->memory);
  tr_free(device);
}

static void trim(tr_timer_t *timer) {
  tr_device_t *device = TR_CONTAINER_OF(timer, tr_device_t, trim_timer);
  device->is_trim_pending = false;
  if (tr_memory_trim(device->memory)) tr_device_trim_later(device);
}

void tr_device_trim_later(tr_device_t *device) {
  if (device->is_trim_pending || atomic_exchange(&device->is_trim_pending, true)) return;
  tr_timer_start(device->env->timers, &device->trim_timer, tr_deadline_after(TRIM_PERIOD_SECONDS, TR_SECOND), trim);
}
