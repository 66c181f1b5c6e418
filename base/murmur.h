#pragma once

#include "base/str.h"

// MurmurHash64A with TensorFlow's seed. Only for values that must agree with TensorFlow's.
uint64_t tr_tensorflow_hash(tr_str_t text);
