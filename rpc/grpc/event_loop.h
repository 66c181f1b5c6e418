// The network thread. It serves every call and link of one task, and runs the cheap work that they unblock.
#pragma once

#include "rpc/grpc/dialer.h"

typedef struct tr_event_loop tr_event_loop_t;

// Links and calls use a copy of `dialer`. NULL stands for a zeroed dialer.
tr_status_t tr_event_loop_create(const tr_dialer_t *dialer, tr_event_loop_t **out_loop);

// Lets the thread spend processor time to answer sooner, as rpc/grpc/polling.h describes.
void tr_event_loop_allow_polling(tr_event_loop_t *loop);

// Waits until the listener has stopped, every request is answered and every link is closed.
void tr_event_loop_drain(tr_event_loop_t *loop);

// Drains the loop, and then ends its thread.
void tr_event_loop_destroy(tr_event_loop_t *loop);
