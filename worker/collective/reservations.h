// Records which job or isolated session may use this task's place in each group. Not thread-safe.
//
// A place has one owner at a time, since otherwise the tensors of two owners that use the same group key would meet.
// Sessions that share their state also share their places, and reserve nothing. Neither do members that all run in one
// step, since they meet only each other.
#pragma once

#include "base/table.h"
#include "executor/services.h"

// Start from a zeroed one. The table is private to reservations.c.
typedef struct {
  tr_table_t by_group_key;
} tr_reservations_t;

// No job may hold a reservation any more.
void tr_reservations_deinit(tr_reservations_t *reservations);

// Reserves the place for the session's owner, or fails if it is another's. Call it only if tr_reservations_owner
// differs from the owner's `id`. `is_shared` says that sessions without an owner are using the group.
tr_status_t tr_reservations_claim(tr_reservations_t *reservations, const tr_services_t *services, int32_t group_key,
                                  bool is_shared);

// Returns the `id` of the owner that has reserved the place, or zero.
uint64_t tr_reservations_owner(const tr_reservations_t *reservations, int32_t group_key);

// A job must keep the partners of its first collective in a group. Returns where their digest is kept, which is zero
// before that collective. Returns NULL if the place is not reserved.
uint32_t *tr_reservations_partners(tr_reservations_t *reservations, int32_t group_key);

// Frees the places of the owner with this `id`. With zero, frees those of all owners that are not jobs.
void tr_reservations_release(tr_reservations_t *reservations, uint64_t owner);
