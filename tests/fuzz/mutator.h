// Changes a message field by field, so that most of what a fuzzer tries gets past the wire format.
#pragma once

#include "proto/message.h"

// Works like LLVMFuzzerMutate: it changes `size` bytes in place, and returns the new size.
typedef size_t fuzz_byte_mutator_fn(uint8_t *bytes, size_t size, size_t capacity);

// Changes `message`, which must live in `arena`.
void fuzz_mutate_message(ProtobufCMessage *message, tr_arena_t *arena, uint64_t seed,
                         fuzz_byte_mutator_fn *mutate_bytes);
