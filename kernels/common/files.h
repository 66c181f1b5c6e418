// How kernels use the file system. A kernel that does is TR_KERNEL_BLOCKING, since it waits for the disk.
#pragma once

#include "executor/kernel.h"
#include "io/files/files.h"

// The limits under which the kernels of a step use files.
static inline tr_files_t tr_files_of(const tr_context_t *context) {
  return (tr_files_t){context->device->allowed_folders, context->device->memory, context->cancel, context->step_id};
}
