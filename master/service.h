// MasterService's methods.
#pragma once

#include "master/state.h"

tr_status_t tr_master_add_service(tr_master_t *master, tr_listener_t *listener);

// As in tr_method_t.
tr_status_t tr_serve_run_step(void *master, tr_request_t *request);
tr_status_t tr_serve_run_callable(void *master, tr_request_t *request);
tr_status_t tr_serve_partial_run_setup(void *master, tr_request_t *request);
tr_status_t tr_serve_list_devices(void *master, tr_request_t *request);
tr_status_t tr_serve_reset(void *owner, tr_request_t *request);
