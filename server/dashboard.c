#include "server/dashboard.h"

#include "monitor/json.h"
#include "monitor/prometheus.h"
#include "server/assets.h"

static tr_status_t get_health(void *context, TR_UNUSED const char *path, tr_buf_t *out_body) {
  const tr_dashboard_t *dashboard = context;
  TR_TRY(tr_health_check(dashboard->health));
  tr_buf_printf(out_body, "ok\n");
  return TR_OK;
}

static tr_status_t get_metrics(void *context, TR_UNUSED const char *path, tr_buf_t *out_body) {
  const tr_dashboard_t *dashboard = context;
  TR_AUTO_ARENA arena = {0};
  Tryst__V1__ClusterStatus *status;
  TR_TRY(tr_monitor_get_status(dashboard->monitor,
                               dashboard->has_all_metrics ? TR_MONITOR_ALL_TASKS : TR_MONITOR_OWN_TASK, true, &arena,
                               &status));
  return tr_prometheus_write(status->task, status->n_task, out_body);
}

static tr_status_t get_status(void *context, TR_UNUSED const char *path, tr_buf_t *out_body) {
  const tr_dashboard_t *dashboard = context;
  TR_AUTO_ARENA arena = {0};
  Tryst__V1__ClusterStatus *status;
  TR_TRY(tr_monitor_get_status(dashboard->monitor, TR_MONITOR_EVERYTHING, false, &arena, &status));
  tr_message_to_json(status, out_body);
  return TR_OK;
}

static tr_status_t get_file(TR_UNUSED void *context, const char *path, tr_buf_t *out_body) {
  tr_str_t content = tr_asset(path[1] ? path + 1 : "index.html");
  tr_buf_append(out_body, content.data, content.size);
  return TR_OK;
}

#define SCRIPT "text/javascript; charset=utf-8"

const tr_http_route_t tr_dashboard_routes[] = {
    {"/healthz", "text/plain; charset=utf-8", get_health, TR_HTTP_PUBLIC},
    {"/metrics", "text/plain; version=0.0.4; charset=utf-8", get_metrics, TR_HTTP_ANY_USER},
    {"/status.json", "application/json", get_status, TR_HTTP_ALLOWED_USERS},
    {"/", "text/html; charset=utf-8", get_file, TR_HTTP_ALLOWED_USERS},
    {"/page.css", "text/css; charset=utf-8", get_file, TR_HTTP_ALLOWED_USERS},
    {"/page.js", SCRIPT, get_file, TR_HTTP_ALLOWED_USERS},
    {"/charts.js", SCRIPT, get_file, TR_HTTP_ALLOWED_USERS},
    {"/parts.js", SCRIPT, get_file, TR_HTTP_ALLOWED_USERS},
    {0},
};
