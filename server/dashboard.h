// The routes that --http serves: the status page, /status.json, /metrics and /healthz.
#pragma once

#include "server/health.h"
#include "server/http.h"
#include "server/monitor.h"

// Pass this as the context of tr_dashboard_routes.
typedef struct {
  tr_monitor_t *monitor;
  tr_health_t *health;
  bool has_all_metrics;  // /metrics covers all tasks, and not only this server's.
} tr_dashboard_t;

extern const tr_http_route_t tr_dashboard_routes[];
