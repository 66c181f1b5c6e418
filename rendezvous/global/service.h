// Serves tryst.v1.Rendezvous, through which clients outside the cluster send and receive at this task's home.
#pragma once

#include "rendezvous/global/home.h"
#include "rpc/grpc/service.h"

// The fields are private to service.c.
typedef struct {
  tr_global_home_t *home;
  tr_device_t *device;
  tr_service_t methods;
} tr_global_service_t;

// Adds the methods to a listener that has not started. Borrows `home` and `device`. `max_request_size` is as in
// tr_service_t.
tr_status_t tr_global_service_init(tr_global_service_t *service, tr_global_home_t *home, tr_device_t *device,
                                   tr_listener_t *listener, int64_t max_request_size);
