// A fuzz target gives arbitrary bytes to one parser. Any status is fine; a crash, a hang, a leak or a failed check is
// a finding.
#pragma once

#include "proto/message.h"
#include "tensor/memory.h"

typedef struct fuzz_seeds {
  void (*add)(struct fuzz_seeds *seeds, tr_str_t input);
} fuzz_seeds_t;

typedef struct {
  const char *name;
  tr_status_t (*run)(tr_str_t input);
  void (*seed)(fuzz_seeds_t *seeds);

  // Optional: the type of an input that is a message, which is then mutated field by field.
  const ProtobufCMessageDescriptor *(*type_of)(uint8_t variant);
  bool has_variants;      // The first byte of an input says what is done with the rest.
  bool has_random_seeds;  // The target has many random seeds, and may refuse some of them.
} fuzz_target_t;

// All targets. The list ends with NULL.
extern const fuzz_target_t *const fuzz_targets[];

// Removes the first byte of an input, and returns it as a number below `count`.
size_t fuzz_take_variant(tr_str_t *input, size_t count);

enum { FUZZ_NO_VARIANT = -1 };
void fuzz_seed(fuzz_seeds_t *seeds, int variant, tr_str_t bytes);
void fuzz_seed_message(fuzz_seeds_t *seeds, int variant, const void *message);
void fuzz_seed_text(fuzz_seeds_t *seeds, int variant, const ProtobufCMessageDescriptor *type, const char *text);

// The message lives in `arena`.
void *fuzz_parse_text(const ProtobufCMessageDescriptor *type, const char *text, tr_arena_t *arena);

// Aborts unless `status` is OK.
void fuzz_require(tr_status_t status);

#define FUZZ_BYTES(literal) \
  { literal, sizeof(literal) - 1 }
