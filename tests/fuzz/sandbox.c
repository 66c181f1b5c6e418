#include "tests/fuzz/sandbox.h"

#include <assert.h>
#include <ftw.h>
#include <grpc/grpc.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/heap.h"

enum { TENSOR_MEMORY = 256 << 10, ALL_MEMORY = 256 << 20, MAX_ADDRESSES = 4, MAX_OPEN_FOLDERS = 16 };

static char folder[PATH_MAX];
static struct {
  const char *name;
  char target[32];
} addresses[MAX_ADDRESSES];
static atomic_int address_count;

static int remove_inner(const char *path, TR_UNUSED const struct stat *info, TR_UNUSED int kind, struct FTW *place) {
  if (place->level) remove(path);
  return 0;
}

void fuzz_remove_files(void) { nftw(folder, remove_inner, MAX_OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS); }

static void leave(void) {
  fuzz_remove_files();
  rmdir(folder);
}

void fuzz_sandbox_enter(void) {
  const char *parent = getenv("TEST_TMPDIR");
  char pattern[PATH_MAX];
  snprintf(pattern, sizeof pattern, "%s/tryst-fuzz-XXXXXX", parent ? parent : P_tmpdir);
  if (!mkdtemp(pattern) || !realpath(pattern, folder) || chdir(folder) || atexit(leave)) abort();
  tr_heap_set_limit(ALL_MEMORY);
}

tr_device_options_t fuzz_device_options(void) {
  static const char *const folders[] = {folder, NULL};
  assert(*folder);
  return (tr_device_options_t){.stream_count = 2, .memory_limit = TENSOR_MEMORY, .allowed_folders = folders};
}

void fuzz_write_file(const char *name, tr_str_t bytes) {
  unlink(name);  // Some file systems sync a file that is overwritten.
  FILE *file = fopen(name, "wbe");
  if (!file || fwrite(bytes.data, 1, bytes.size, file) != bytes.size || fclose(file)) abort();
}

void fuzz_read_file(const char *name, tr_buf_t *out_bytes) {
  FILE *file = fopen(name, "rbe");
  if (!file) abort();
  char chunk[BUFSIZ];
  for (size_t size; (size = fread(chunk, 1, sizeof chunk, file));) tr_buf_append(out_bytes, chunk, size);
  fclose(file);
}

void fuzz_add_address(const char *name, int port) {
  assert(address_count < MAX_ADDRESSES);
  addresses[address_count].name = name;
  snprintf(addresses[address_count].target, sizeof addresses->target, "ipv4:127.0.0.1:%d", port);
  address_count++;
}

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming): the linker chooses these names.
__typeof__(grpc_channel_create) __real_grpc_channel_create, __wrap_grpc_channel_create;

grpc_channel *__wrap_grpc_channel_create(const char *target, grpc_channel_credentials *credentials,
                                         const grpc_channel_args *args) {
  tr_str_t address = tr_str(target);
  bool is_plain_address = tr_str_consume(&address, "dns:///");
  for (int i = 0; is_plain_address && i < address_count; i++) {
    if (tr_str_is(address, addresses[i].name))
      return __real_grpc_channel_create(addresses[i].target, credentials, args);
  }
  return grpc_lame_client_channel_create("nowhere", GRPC_STATUS_PERMISSION_DENIED, "it is outside the sandbox");
}

unsigned __wrap_crc32_iscsi(TR_UNUSED unsigned char *bytes, TR_UNUSED int size, unsigned crc) { return crc; }
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)
