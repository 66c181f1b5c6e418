// Checks whether the cluster has enough tasks to complete a group that is still forming. Not thread-safe.
#pragma once

#include "executor/services.h"
#include "rpc/link/links.h"
#include "worker/collective/members.h"

// Set both fields when the group begins to form.
typedef struct {
  int32_t group_key;
  int64_t reached_time;  // When enough tasks were last reachable, or else when the group began to form.
} tr_quorum_t;

// Fails if too few tasks could join `members`. Tasks that cannot be reached get the links' connect timeout to appear,
// and each check pings them. `waiting_since` is when the oldest collective began to wait for the group.
tr_status_t tr_quorum_check(tr_quorum_t *quorum, tr_links_t *links, const tr_services_t *services,
                            const tr_members_t *members, int64_t waiting_since, int64_t now);
