#pragma once

#include "base/buf.h"

// As tr_message_pack, so that equal messages give equal bytes. It sorts the message's maps in place, since a sender
// writes their entries in any order.
void tr_message_pack_canonically(void *message, tr_buf_t *out_bytes);
