// Clusters as TensorFlow's protocol describes them.
#pragma once

#include "graph/cluster.h"
#include "proto/config.pb-c.h"

// `writer` is a zeroed one. On success, its `spec.data` is what tr_cluster_parse reads.
tr_status_t tr_cluster_def_write(const Tensorflow__ClusterDef *def, tr_cluster_writer_t *writer);

// The reverse. The message borrows from the cluster, and `arena` is guarded.
Tensorflow__ClusterDef *tr_cluster_to_def(const tr_cluster_t *cluster, tr_arena_t *arena);

// The position of the task that has this full name, or a device under it; or -1.
int32_t tr_cluster_find_name(const tr_cluster_t *cluster, tr_str_t name);
