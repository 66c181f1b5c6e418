// A save shares the buffers of variables while it writes them, and says so here. An update that has no room to copy
// such a buffer then waits until the save lets go, instead of failing. Thread-safe.
//
// Steps may wait for a save that holds a buffer, so the save must not wait for them in turn. It should first read all
// its variables, and hold them once nothing but writing is left to do.
#pragma once

#include "device/device.h"
#include "tensor/tensor.h"

// `value` is any tensor that the save is about to write.
void tr_save_hold(const tr_device_t *device, const tr_tensor_t *value);

// Ends the hold, and releases `value`. Call it once for each hold, as soon as the value is written or the save fails.
void tr_save_let_go(const tr_device_t *device, tr_tensor_t *value);

// Whether a save holds the tensor's buffer.
bool tr_is_held_by_save(const tr_tensor_t *value);
