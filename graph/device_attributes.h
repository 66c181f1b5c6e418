// Describes a task's device in the message that TensorFlow uses for that.
#pragma once

#include "graph/cluster.h"
#include "proto/worker.pb-c.h"

// The message borrows the device's name from `task`. A `memory_limit` of zero stands for an unknown one.
static inline Tensorflow__DeviceAttributes tr_device_attributes(const tr_task_t *task, uint64_t incarnation,
                                                                uint64_t memory_limit) {
  Tensorflow__DeviceAttributes device = TENSORFLOW__DEVICE_ATTRIBUTES__INIT;
  device.name = (char *)task->device;
  device.device_type = "CPU";
  device.memory_limit = (int64_t)memory_limit;
  device.incarnation = incarnation;
  return device;
}
