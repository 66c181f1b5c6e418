// What keeps fuzzed inputs in bounds. Files lie in one temporary folder, and memory is limited. The linker's --wrap
// sees to it that only the targets' own servers are dialled, and that every checksum matches.
#pragma once

#include "base/buf.h"
#include "device/device.h"

// Makes the folder and goes there. It is removed at exit.
void fuzz_sandbox_enter(void);

// A device with these uses no other folder. It has little memory, so that its kernels are quick.
tr_device_options_t fuzz_device_options(void);

// Makes dialling `name` lead to a port on loopback. Dialling any other name fails at once.
void fuzz_add_address(const char *name, int port);

void fuzz_write_file(const char *name, tr_str_t bytes);
void fuzz_read_file(const char *name, tr_buf_t *out_bytes);
void fuzz_remove_files(void);
