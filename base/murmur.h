// TensorFlow's Hash64 function.
#pragma once

#include "base/str.h"

// Computes MurmurHash64A with TensorFlow's seed. Use it only for values that must agree with TensorFlow's, and
// tr_str_hash for everything else.
uint64_t tr_tensorflow_hash(tr_str_t text);
