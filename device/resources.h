// Keeps resources, the state that outlives a node, such as variables, queues and tables. This is TensorFlow's
// ResourceMgr. Any reference-counted object can be a resource. It has a name within a container, and graphs refer to it
// by a handle. Thread-safe.
#pragma once

#include "device/counter_table.h"
#include "tensor/elements.h"

typedef struct tr_resources tr_resources_t;

// `device` is the device name that the handles carry. Wherever a container is given as "", `default_container` is
// meant.
tr_status_t tr_resources_create(const char *device, const char *default_container, tr_resources_t **out_resources);

// Drops all resources. Existing handles remain safe to use, but no longer find anything.
void tr_resources_destroy(tr_resources_t *resources);

// Work that may outlast the owner of `resources` retains it. It then remains safe to use after tr_resources_destroy,
// until tr_resources_release.
tr_resources_t *tr_resources_retain(tr_resources_t *resources);
void tr_resources_release(tr_resources_t *resources);

// Drops the resources of one container.
void tr_resources_clear(tr_resources_t *resources, const char *container);

// Returns a number that no other call returns for the same `resources`. Use it to make up a unique name.
uint64_t tr_resources_next_number(tr_resources_t *resources);

// The positions of the random streams of nodes that have TR_COUNTER_ATTR (graph/node.h).
tr_counter_table_t *tr_resources_counters(tr_resources_t *resources);

// Makes a scalar handle, whether or not the resource exists yet. If `name` is empty, the resource is anonymous: it gets
// a unique name, and lives only as long as copies of this handle do.
tr_status_t tr_resources_make_handle(tr_resources_t *resources, tr_str_t container, tr_str_t name,
                                     const tr_class_t *type, tr_tensor_t *out_handle);

// Gives a new reference to the resource that the first element of `handle` names. Returns NOT_FOUND if the resource
// does not exist, and INVALID_ARGUMENT if it belongs to another device or is not of `type`. A NULL `type` accepts any.
tr_status_t tr_resources_find(tr_resources_t *resources, const tr_tensor_t *handle, const tr_class_t *type,
                              tr_object_t **out_resource);

// Does what tr_resources_find does, but returns OK and gives NULL if the resource does not exist.
tr_status_t tr_resources_try_find(tr_resources_t *resources, const tr_tensor_t *handle, const tr_class_t *type,
                                  tr_object_t **out_resource);

// Stores `fresh` under the handle's name, unless a resource is there already. Consumes `fresh` either way, and gives a
// new reference to whichever resource is stored.
tr_status_t tr_resources_install(tr_resources_t *resources, const tr_tensor_t *handle, tr_object_t *fresh,
                                 tr_object_t **out_resource);

// Drops the resource that `handle` names. Returns NOT_FOUND if it does not exist.
tr_status_t tr_resources_remove(tr_resources_t *resources, const tr_tensor_t *handle);
