#include "worker/collective/quorum.h"

// Counts the cluster's tasks as candidates for the group.
typedef struct {
  int32_t possible;   // The tasks that are not known to be stock servers.
  int32_t reachable;  // The tasks that have joined, or have answered as Tryst tasks.
  int32_t likely;     // The tasks that have joined, and the possible ones in this task's job.
  int32_t stock_in_job;
  const tr_task_t *stock;   // A stock server, from this task's job if that has one.
  const tr_task_t *silent;  // A task that has not answered.
} candidates_t;

static candidates_t count_candidates(tr_links_t *links, const tr_members_t *members, const tr_services_t *services) {
  const tr_cluster_t *cluster = services->cluster;
  candidates_t candidates = {0};
  for (const tr_task_t *task = cluster->tasks.items; task < cluster->tasks.items + cluster->tasks.count; task++) {
    bool has_joined = tr_members_find_name(members, tr_str(task->name)) >= 0;
    bool is_in_job = strcmp(task->job, tr_services_own_task(services)->job) == 0;
    tr_protocol_t protocol = has_joined ? TR_PROTOCOL_LINK : tr_links_protocol(links, task->address);
    if (protocol == TR_PROTOCOL_TENSORFLOW) {
      if (is_in_job || !candidates.stock) candidates.stock = task;
      candidates.stock_in_job += is_in_job;
      continue;
    }
    candidates.possible++;
    candidates.likely += has_joined || is_in_job;
    candidates.reachable += protocol == TR_PROTOCOL_LINK;
    if (protocol == TR_PROTOCOL_LINK) continue;
    candidates.silent = task;
    tr_unary_notify(tr_links_async_client(links), task->address, TR_PING_PATH, NULL);
  }
  return candidates;
}

// A stock server never announces itself as a member. So a group that only the stock tasks of this job could fill is
// refused after the connect timeout, even if tasks of other jobs might still come.
tr_status_t tr_quorum_check(tr_quorum_t *quorum, tr_links_t *links, const tr_services_t *services,
                            const tr_members_t *members, int64_t waiting_since, int64_t now) {
  int32_t size = members->size;
  TR_REQUIRE(size <= services->cluster->tasks.count,
             "collective group %d has a group_size of %d, but the cluster has %d tasks", quorum->group_key, size,
             services->cluster->tasks.count);
  candidates_t candidates = count_candidates(links, members, services);
  int64_t timeout = tr_links_options(links).connect_timeout;
  bool counts_on_stock = candidates.likely < size && candidates.likely + candidates.stock_in_job >= size;
  if (candidates.stock && (candidates.possible < size || (counts_on_stock && now - waiting_since >= timeout))) {
    tr_status_t status = tr_error(
        TR_FAILED_PRECONDITION,
        "collective group %d has %d of its %d members, and %s is a stock TensorFlow server, which cannot be one",
        quorum->group_key, tr_members_count(members), size, candidates.stock->name);
    return tr_status_blame(status, (tr_origin_t){.task = candidates.stock->name});
  }
  if (candidates.reachable >= size) quorum->reached_time = now;
  const tr_task_t *silent = candidates.silent;
  if (!silent || now - quorum->reached_time < timeout) return TR_OK;
  tr_status_t status =
      tr_error(TR_UNAVAILABLE, "collective group %d needs %d tasks, but only %d can be reached, and not %s at %s",
               quorum->group_key, size, candidates.reachable, silent->name, silent->address);
  return tr_status_blame(status, (tr_origin_t){.task = silent->name});
}
