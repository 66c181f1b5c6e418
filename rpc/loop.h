// The network thread: it serves every call and link of one task, and runs the cheap work that they unblock.
#pragma once

#include "rpc/tls.h"

typedef struct tr_loop tr_loop_t;

// Links are dialled with `tls`, which is borrowed, or in plaintext if it is NULL.
tr_status_t tr_loop_create(const tr_tls_t *tls, tr_loop_t **out_loop);

// Lets the thread spend processor time to answer sooner, as rpc/polling.h describes.
void tr_loop_allow_polling(tr_loop_t *loop);

// Waits until the listener has stopped, every request is answered and every link is closed.
void tr_loop_drain(tr_loop_t *loop);

// Drains first.
void tr_loop_destroy(tr_loop_t *loop);
