// Keeps fuzzed inputs from doing harm. Files lie in one temporary folder, and memory is limited. Functions that are
// replaced with the linker's --wrap let only the targets' own servers be dialled, and make every checksum match.
#pragma once

#include "base/buf.h"
#include "device/device.h"

// Makes the temporary folder the working directory. It is removed at exit.
void fuzz_sandbox_enter(void);

// Returns options for a device that may use only the temporary folder. It has little memory, so its kernels are quick.
tr_device_options_t fuzz_device_options(void);

// Makes dialling `name` lead to a port on loopback. Dialling any other name fails at once.
void fuzz_add_address(const char *name, int port);

void fuzz_write_file(const char *name, tr_str_t bytes);
void fuzz_read_file(const char *name, tr_buf_t *out_bytes);
void fuzz_remove_files(void);
