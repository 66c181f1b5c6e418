// A deterministic encoding of messages, for use as a cache key or as the input of a hash.
#pragma once

#include "base/buf.h"

// Appends the encoding of `message`, as tr_message_pack does, but so that equal messages give equal bytes. A sender may
// write the entries of a map in any order, so this first sorts every map in `message` by key, in place.
void tr_message_pack_canonical(void *message, tr_buf_t *out_bytes);
