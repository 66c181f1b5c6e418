#include "worker/collective/members.h"

#include "base/alloc.h"

static void destroy(tr_object_t *object) {
  tr_members_t *roster = (tr_members_t *)object;
  for (int32_t rank = 0; rank < tr_members_count(roster); rank++) {
    tr_free(tr_members_at(roster, rank)->name);
    tr_peer_release(tr_members_at(roster, rank)->peer);
  }
  tr_buf_deinit(&roster->members);
  tr_free(roster);
}

tr_members_t *tr_members_create(int32_t size, const char *own_name, tr_peer_t *self) {
  static const tr_class_t type = {"roster", destroy};
  tr_members_t *roster = TR_NEW(tr_members_t);
  if (!roster) return NULL;
  tr_object_init(&roster->object, &type);
  roster->size = size;
  tr_status_t status = tr_members_add(roster, tr_str(own_name), self);
  roster->rank = 0;
  if (!status) return roster;
  tr_status_free(status);
  tr_release(&roster->object);
  return NULL;
}

// By job, and then by the number at the end, as TensorFlow ranks them.
static bool comes_before(const char *a, const char *b) {
  size_t same = 0;
  while (a[same] && a[same] == b[same]) same++;
  bool differ_in_index = !strchr(a + same, '/') && !strchr(b + same, '/');
  if (differ_in_index && strlen(a) != strlen(b)) return strlen(a) < strlen(b);
  return (unsigned char)a[same] < (unsigned char)b[same];
}

tr_status_t tr_members_add(tr_members_t *roster, tr_str_t name, tr_peer_t *peer) {
  int32_t rank = tr_members_count(roster);
  char *copy = tr_strndup(name.data, name.size);
  if (!copy || !tr_buf_extend(&roster->members, sizeof(tr_group_member_t))) {
    tr_free(copy);
    return tr_out_of_memory();
  }
  tr_group_member_t *members = (tr_group_member_t *)roster->members.data;
  for (; rank > 0 && comes_before(copy, members[rank - 1].name); rank--) members[rank] = members[rank - 1];
  members[rank] = (tr_group_member_t){copy, tr_peer_retain(peer)};
  roster->rank += rank <= roster->rank;
  roster->digest += tr_str_hash(name);
  return TR_OK;
}

int32_t tr_members_find_name(const tr_members_t *roster, tr_str_t name) {
  for (int32_t rank = 0; roster && rank < tr_members_count(roster); rank++) {
    if (tr_str_is(name, tr_members_at(roster, rank)->name)) return rank;
  }
  return -1;
}

int32_t tr_members_find_peer(const tr_members_t *roster, const tr_peer_t *peer) {
  for (int32_t rank = 0; roster && rank < tr_members_count(roster); rank++) {
    if (tr_is_same_task(tr_members_at(roster, rank)->peer, peer)) return rank;
  }
  return -1;
}

const char *tr_members_describe(const tr_members_t *roster, tr_buf_t *storage) {
  enum { MAX_LISTED = 8 };
  int32_t count = tr_members_count(roster);
  for (int32_t rank = 0; rank < TR_MIN(count, MAX_LISTED); rank++)
    tr_buf_printf(storage, "%s%s", rank ? ", " : "", tr_members_at(roster, rank)->name);
  if (count > MAX_LISTED) tr_buf_printf(storage, " and %d more", count - MAX_LISTED);
  return storage->failed ? "others" : storage->data;
}
