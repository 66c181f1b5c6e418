// Changes a message field by field, so that most of what a fuzzer tries gets past the wire format.
#pragma once

#include "proto/message.h"

// As LLVMFuzzerMutate: changes `size` bytes in place, and returns their new number.
typedef size_t fuzz_byte_mutator_fn(uint8_t *bytes, size_t size, size_t capacity);

// The message lives in `arena`.
void fuzz_mutate_message(ProtobufCMessage *message, tr_arena_t *arena, uint64_t seed,
                         fuzz_byte_mutator_fn *mutate_bytes);
