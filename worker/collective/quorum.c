// Whether a group that is forming can still be completed.
#include "worker/collective/state.h"

// The cluster's tasks, as candidates for a group that is forming.
typedef struct {
  int32_t possible;
  int32_t reachable;
  int32_t likely;  // Those that have joined, and the Tryst tasks of this task's job.
  int32_t stock_in_job;
  const tr_task_t *stock;  // Of this job, if it has one.
  const tr_task_t *silent;
} census_t;

static census_t take_census(tr_hub_t *hub, const tr_members_t *roster, const tr_services_t *services) {
  const tr_cluster_t *cluster = services->cluster;
  census_t census = {0};
  for (const tr_task_t *task = cluster->tasks.items; task < cluster->tasks.items + cluster->tasks.count; task++) {
    bool has_joined = tr_members_find_name(roster, tr_str(task->name)) >= 0;
    bool is_in_job = strcmp(task->job, tr_services_own_task(services)->job) == 0;
    tr_protocol_t protocol = has_joined ? TR_PROTOCOL_LINK : tr_links_protocol(hub->links, task->address);
    if (protocol == TR_PROTOCOL_TENSORFLOW) {
      if (is_in_job || !census.stock) census.stock = task;
      census.stock_in_job += is_in_job;
      continue;
    }
    census.possible++;
    census.likely += has_joined || is_in_job;
    census.reachable += protocol == TR_PROTOCOL_LINK;
    if (protocol == TR_PROTOCOL_LINK) continue;
    census.silent = task;
    tr_unary_notify(tr_links_async_client(hub->links), task->address, TR_PING_PATH, NULL);
  }
  return census;
}

// A stock member says nothing. So a group that only stock tasks of its job could fill is refused after a while, even if
// tasks of other jobs might yet come.
tr_status_t tr_group_check_prospects(tr_group_t *group, const tr_part_t *oldest, int64_t now) {
  tr_hub_t *hub = oldest->hub;
  const tr_services_t *services = oldest->call->context->services;
  int32_t size = group->roster->size;
  TR_REQUIRE(size <= services->cluster->tasks.count,
             "collective group %d has a group_size of %d, but the cluster has %d tasks", group->key, size,
             services->cluster->tasks.count);
  census_t census = take_census(hub, group->roster, services);
  int64_t patience = tr_links_options(hub->links).connect_timeout;
  bool counts_on_stock = census.likely < size && census.likely + census.stock_in_job >= size;
  if (census.stock && (census.possible < size || (counts_on_stock && now - oldest->start_time >= patience))) {
    return tr_error(
        TR_FAILED_PRECONDITION,
        "collective group %d has %d of its %d members, and %s is a stock TensorFlow server, which cannot be one",
        group->key, tr_members_count(group->roster), size, census.stock->name);
  }
  if (census.reachable >= size) group->viable_time = now;
  if (!census.silent || now - group->viable_time < patience) return TR_OK;
  return tr_error(TR_UNAVAILABLE, "collective group %d needs %d tasks, but only %d can be reached, and not %s at %s",
                  group->key, size, census.reachable, census.silent->name, census.silent->address);
}
