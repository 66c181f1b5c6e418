// libFuzzer's entry points, for the target that $FUZZ_TARGET names. The seeds go into the folder $FUZZ_SEEDS, if that
// is set. Without a target, it lists them all.
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#include "tests/fuzz/mutator.h"
#include "tests/fuzz/sandbox.h"
#include "tests/fuzz/target.h"

static const fuzz_target_t *target;

static void write_seed(TR_UNUSED fuzz_seeds_t *seeds, tr_str_t input) {
  char path[PATH_MAX];
  snprintf(path, sizeof path, "%s/%016" PRIx64, getenv("FUZZ_SEEDS"), tr_str_hash(input));
  fuzz_write_file(path, input);
}

// NOLINTBEGIN(readability-identifier-naming): libFuzzer chooses these names.
fuzz_byte_mutator_fn LLVMFuzzerMutate;

int LLVMFuzzerInitialize(TR_UNUSED int *argument_count, TR_UNUSED char ***arguments) {
  const char *name = getenv("FUZZ_TARGET");
  for (const fuzz_target_t *const *each = fuzz_targets; *each; each++) {
    if (!name) puts((*each)->name);
    if (name && strcmp(name, (*each)->name) == 0) target = *each;
  }
  if (name && !target) fprintf(stderr, "there is no target '%s'\n", name);
  if (!target) exit(name != NULL);
  fuzz_sandbox_enter();
  if (getenv("FUZZ_SEEDS")) target->seed(&(fuzz_seeds_t){write_seed});
  return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
  tr_status_free(target->run((tr_str_t){(const char *)bytes, size}));
  return 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t size, size_t capacity, unsigned seed) {
  enum { ONE_RAW_MUTATION_IN = 16 };
  size_t start = target->has_variants;
  if (!target->type_of || size <= start || seed % ONE_RAW_MUTATION_IN == 0)
    return LLVMFuzzerMutate(bytes, size, capacity);
  TR_AUTO_ARENA arena = {0};
  ProtobufCMessage *message;
  tr_status_free(tr_message_unpack(target->type_of(bytes[0]), (tr_str_t){(const char *)bytes + start, size - start},
                                   &arena, (void *)&message));
  if (!message) return LLVMFuzzerMutate(bytes, size, capacity);
  fuzz_mutate_message(message, &arena, seed, LLVMFuzzerMutate);
  if (start + protobuf_c_message_get_packed_size(message) > capacity) return size;
  return start + protobuf_c_message_pack(message, bytes + start);
}
// NOLINTEND(readability-identifier-naming)
