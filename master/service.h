// TensorFlow's MasterService. Its methods read requests, call the master's modules, and write responses. They keep no
// state of their own, and come in groups that do not call each other.
#pragma once

#include "master/session_manager.h"
#include "master/step_internal.h"
#include "rpc/grpc/request_ids.h"
#include "rpc/grpc/service.h"

#define TR_MASTER_SERVICE_PATH(method) "/tensorflow.MasterService/" method

// The modules that the methods use. This is the `owner` of the tr_service_t that they are added to.
typedef struct {
  const tr_master_options_t *options;
  tr_request_ids_t *request_ids;
  tr_fan_outs_t *fan_outs;
  tr_graph_cache_t *graphs;
  tr_step_manager_t *steps;
  tr_session_manager_t *sessions;
} tr_master_modules_t;

// Adds CreateSession, ExtendSession and CloseSession.
tr_status_t tr_master_add_session_methods(tr_service_t *service, tr_listener_t *listener);

// Adds MakeCallable and ReleaseCallable.
tr_status_t tr_master_add_callable_methods(tr_service_t *service, tr_listener_t *listener);

// Adds RunStep, RunCallable and PartialRunSetup.
tr_status_t tr_master_add_run_methods(tr_service_t *service, tr_listener_t *listener);

// Adds ListDevices and Reset.
tr_status_t tr_master_add_cluster_methods(tr_service_t *service, tr_listener_t *listener);
