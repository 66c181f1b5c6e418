#include "worker/collective/reservations.h"

#include "base/alloc.h"

enum { MAX_RESERVATIONS = 1 << 16 };

typedef struct {
  tr_entry_t entry;
  uint64_t owner;
  uint64_t job;
  uint32_t partners;
  char owner_name[TR_OWNER_NAME_SIZE];
} reservation_t;

static reservation_t *find(const tr_reservations_t *reservations, int32_t group_key) {
  tr_entry_t *entry = tr_table_find(&reservations->by_group_key, (uint32_t)group_key);
  return entry ? TR_CONTAINER_OF(entry, reservation_t, entry) : NULL;
}

void tr_reservations_deinit(tr_reservations_t *reservations) {
  tr_reservations_release(reservations, 0);
  tr_table_deinit(&reservations->by_group_key);
}

static tr_status_t refuse(const tr_services_t *services, int32_t group_key, const char *holder) {
  return tr_error(TR_FAILED_PRECONDITION,
                  "the place of %s in collective group %d belongs to %s: use another group_key, or end that first",
                  tr_services_own_task(services)->name, group_key, holder);
}

tr_status_t tr_reservations_claim(tr_reservations_t *reservations, const tr_services_t *services, int32_t group_key,
                                  bool is_shared) {
  const tr_owner_t *owner = &services->owner;
  const reservation_t *held = find(reservations, group_key);
  if (held && (!held->job || held->job != owner->job)) return refuse(services, group_key, held->owner_name);
  TR_TRY(tr_owner_check_present(owner));
  // The holder is an earlier attempt of this job, whose master has died.
  if (held) tr_reservations_release(reservations, held->owner);
  if (is_shared) return refuse(services, group_key, "a session that is not isolated");
  if (reservations->by_group_key.count >= MAX_RESERVATIONS) {
    return tr_error(TR_RESOURCE_EXHAUSTED,
                    "jobs and isolated sessions use %d collective groups on %s, which is the limit", MAX_RESERVATIONS,
                    tr_services_own_task(services)->name);
  }
  reservation_t *reservation = TR_NEW(reservation_t);
  if (!reservation) return tr_out_of_memory();
  reservation->owner = owner->id;
  reservation->job = owner->job;
  memcpy(reservation->owner_name, owner->name, sizeof reservation->owner_name);
  tr_table_insert(&reservations->by_group_key, &reservation->entry, (uint32_t)group_key);
  return TR_OK;
}

uint64_t tr_reservations_owner(const tr_reservations_t *reservations, int32_t group_key) {
  const reservation_t *reservation = find(reservations, group_key);
  return reservation ? reservation->owner : 0;
}

uint32_t *tr_reservations_partners(tr_reservations_t *reservations, int32_t group_key) {
  reservation_t *reservation = find(reservations, group_key);
  return reservation ? &reservation->partners : NULL;
}

void tr_reservations_release(tr_reservations_t *reservations, uint64_t owner) {
  for (tr_entry_t *entry = tr_table_next(&reservations->by_group_key, NULL), *next; entry; entry = next) {
    next = tr_table_next(&reservations->by_group_key, entry);
    reservation_t *reservation = TR_CONTAINER_OF(entry, reservation_t, entry);
    if (owner ? reservation->owner != owner : reservation->job != 0) continue;
    tr_table_remove(&reservations->by_group_key, entry);
    tr_free(reservation);
  }
}
