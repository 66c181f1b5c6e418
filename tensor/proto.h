// Tensors and shapes to and from TensorProto.
#pragma once

#include "tensor/shape_proto.h"
#include "tensor/tensor.h"

tr_status_t tr_tensor_from_proto(tr_memory_t *memory, const Tensorflow__TensorProto *proto, tr_tensor_t *out_tensor);

// The message lives in `arena`, which need not be guarded. It borrows the elements of a plain dtype from `tensor`.
tr_status_t tr_tensor_to_proto(const tr_tensor_t *tensor, tr_arena_t *arena, Tensorflow__TensorProto **out_proto);

// Fills a new tensor from bytes in the layout of `tensor_content`.
tr_status_t tr_tensor_decode_content(tr_memory_t *memory, tr_str_t content, tr_tensor_t *tensor);

// Gives the bytes of `tensor_content`. They lie in `tensor` for a plain dtype, and in `arena` otherwise.
tr_status_t tr_tensor_encode_content(const tr_tensor_t *tensor, tr_arena_t *arena, tr_str_t *out_content);

// Kernels rely on every bool being 0 or 1. Call this on a tensor whose bytes came from outside.
void tr_tensor_normalize_bools(tr_tensor_t *tensor);

// As tr_tensor_to_proto, but lists strings in `string_val`, where the readers of stored tensors look for them.
tr_status_t tr_tensor_to_stored_proto(const tr_tensor_t *tensor, tr_arena_t *arena,
                                      Tensorflow__TensorProto **out_proto);
