// Converts clusters to and from TensorFlow's ClusterDef message.
#pragma once

#include "graph/cluster.h"
#include "proto/config.pb-c.h"

// Adds the tasks of `def` to a zeroed `writer`. On success, `writer->spec.data` can be passed to tr_cluster_parse.
tr_status_t tr_cluster_def_write(const Tensorflow__ClusterDef *def, tr_cluster_writer_t *writer);

// Returns a message in `arena`, which must be guarded. The message borrows its strings from the cluster.
Tensorflow__ClusterDef *tr_cluster_to_def(const tr_cluster_t *cluster, tr_arena_t *arena);

// Returns the position of the task that `name` refers to, or -1. `name` is the full name of a task or of one of its
// devices.
int32_t tr_cluster_find_name(const tr_cluster_t *cluster, tr_str_t name);
