// The members of a group, in the order of their ranks. Counted. It is immutable once it is complete.
#pragma once

#include "base/buf.h"
#include "rpc/link/packet.h"

typedef struct {
  char *name;  // Of the task.
  tr_peer_t *peer;
} tr_group_member_t;

typedef struct {
  tr_object_t object;
  int32_t size;     // That it is to have.
  int32_t rank;     // Of this task.
  uint64_t digest;  // Of the names, whatever order they came in.
  tr_buf_t members;
} tr_members_t;

// With this task as its only member so far. NULL if there is no memory.
tr_members_t *tr_members_create(int32_t size, const char *own_name, tr_peer_t *self);

tr_status_t tr_members_add(tr_members_t *roster, tr_str_t name, tr_peer_t *peer);

static inline int32_t tr_members_count(const tr_members_t *roster) {
  return (int32_t)(roster->members.size / sizeof(tr_group_member_t));
}

static inline bool tr_members_is_complete(const tr_members_t *roster) {
  return roster && tr_members_count(roster) == roster->size;
}

static inline const tr_group_member_t *tr_members_at(const tr_members_t *roster, int32_t rank) {
  return (const tr_group_member_t *)roster->members.data + rank;
}

static inline const char *tr_members_own_name(const tr_members_t *roster) {
  return tr_members_at(roster, roster->rank)->name;
}

// A rank, or -1. The roster may be NULL.
int32_t tr_members_find_name(const tr_members_t *roster, tr_str_t name);
int32_t tr_members_find_peer(const tr_members_t *roster, const tr_peer_t *peer);

// Lists the first few names. The text lies in `storage`.
const char *tr_members_describe(const tr_members_t *roster, tr_buf_t *storage);

// Two tasks may have two links between them.
static inline bool tr_is_same_task(const tr_peer_t *a, const tr_peer_t *b) {
  return a == b || (*a->address && strcmp(a->address, b->address) == 0);
}
