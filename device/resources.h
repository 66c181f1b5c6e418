// State that outlives a node: variables, queues, tables. A resource is any counted object; it has a name within a
// container, and graphs refer to it by a handle. Thread-safe.
#pragma once

#include "device/counter_table.h"
#include "tensor/elements.h"

typedef struct tr_resources tr_resources_t;

// `device` goes into the handles. A container of "" means `default_container`.
tr_status_t tr_resources_create(const char *device, const char *default_container, tr_resources_t **out_resources);

// Drops all resources. Handles stay safe to use, and find nothing.
void tr_resources_destroy(tr_resources_t *resources);

// For work that may outlast the owner: it stays safe to use them after tr_resources_destroy, until the release.
tr_resources_t *tr_resources_retain(tr_resources_t *resources);
void tr_resources_release(tr_resources_t *resources);

// Drops the resources of one container.
void tr_resources_clear(tr_resources_t *resources, const char *container);

// A number that no other call on these resources gets, for making up a name.
uint64_t tr_resources_next_number(tr_resources_t *resources);

// A seeded node that has this attr keeps the position in its random stream in the counter of that name.
#define TR_COUNTER_ATTR "_stream_counter"
tr_counter_table_t *tr_resources_counters(tr_resources_t *resources);

// Makes a scalar handle, whether or not the resource exists yet. With an empty `name` the resource is anonymous:
// it gets a name that no other has, and lives only as long as copies of this handle do.
tr_status_t tr_resources_make_handle(tr_resources_t *resources, tr_str_t container, tr_str_t name,
                                     const tr_class_t *type, tr_tensor_t *out_handle);

// Gives a new reference to the resource that the first element of `handle` names. NOT_FOUND if it does not exist,
// and INVALID_ARGUMENT if it belongs to another device or is not of `type`. A `type` of NULL accepts any.
tr_status_t tr_resources_find(tr_resources_t *resources, const tr_tensor_t *handle, const tr_class_t *type,
                              tr_object_t **out_resource);

// As tr_resources_find, but a resource that does not exist is OK and NULL.
tr_status_t tr_resources_try_find(tr_resources_t *resources, const tr_tensor_t *handle, const tr_class_t *type,
                                  tr_object_t **out_resource);

// Consumes `fresh` and stores it, unless the resource exists already. Gives a new reference to the one that stays.
tr_status_t tr_resources_install(tr_resources_t *resources, const tr_tensor_t *handle, tr_object_t *fresh,
                                 tr_object_t **out_resource);

// NOT_FOUND if the resource does not exist.
tr_status_t tr_resources_remove(tr_resources_t *resources, const tr_tensor_t *handle);
