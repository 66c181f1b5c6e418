// MasterService's methods. Each answers its request, sooner or later.
#pragma once

#include "master/state.h"

tr_status_t tr_master_add_service(tr_master_t *master, tr_listener_t *listener);

void tr_serve_run_step(tr_master_t *master, tr_request_t *request);
void tr_serve_run_callable(tr_master_t *master, tr_request_t *request);
void tr_serve_partial_run_setup(tr_master_t *master, tr_request_t *request);
