// A task's place in a group belongs to one owner at a time: a job or an isolated session. Otherwise the tensors of two
// that use the same key would meet. Sessions that share their state share their places too.
#include "base/alloc.h"
#include "worker/collective/state.h"

enum { MAX_PLACES = 1 << 16 };

static tr_place_t *place_of(tr_entry_t *entry) { return entry ? TR_CONTAINER_OF(entry, tr_place_t, entry) : NULL; }

tr_place_t *tr_place_find(const tr_hub_t *hub, int32_t key) {
  return place_of(tr_table_find(&hub->places, (uint32_t)key));
}

static tr_status_t refuse(const tr_services_t *services, int32_t key, const char *holder) {
  return tr_error(TR_FAILED_PRECONDITION,
                  "the place of %s in collective group %d belongs to %s: use another group_key, or end that first",
                  tr_services_own_task(services)->name, key, holder);
}

tr_status_t tr_place_claim(tr_hub_t *hub, const tr_services_t *services, int32_t key) {
  const tr_owner_t *owner = &services->owner;
  const tr_place_t *held = tr_place_find(hub, key);
  if (held ? held->owner == owner->id : !owner->id) return TR_OK;
  if (held && (!held->job || held->job != owner->job)) return refuse(services, key, held->owner_name);
  TR_TRY(tr_owner_check_present(owner));
  if (held) tr_places_release(hub, held->owner);  // An earlier attempt of this job, whose master has died.
  if (tr_group_is_shared(hub, key)) return refuse(services, key, "a session that is not isolated");
  if (hub->places.count >= MAX_PLACES) {
    return tr_error(TR_RESOURCE_EXHAUSTED,
                    "jobs and isolated sessions use %d collective groups on %s, which is the limit", MAX_PLACES,
                    tr_services_own_task(services)->name);
  }
  tr_place_t *place = TR_NEW(tr_place_t);
  if (!place) return tr_out_of_memory();
  place->owner = owner->id;
  place->job = owner->job;
  memcpy(place->owner_name, owner->name, sizeof place->owner_name);
  tr_table_insert(&hub->places, &place->entry, (uint32_t)key);
  return TR_OK;
}

void tr_places_release(tr_hub_t *hub, uint64_t owner) {
  for (tr_entry_t *entry = tr_table_next(&hub->places, NULL), *next; entry; entry = next) {
    next = tr_table_next(&hub->places, entry);
    tr_place_t *place = place_of(entry);
    if (owner ? place->owner != owner : place->job != 0) continue;
    tr_table_remove(&hub->places, entry);
    tr_free(place);
  }
}
