// The member of rank 0 hosts a group's collectives. It alone decides which offers belong together, so the members
// cannot get out of step, whatever fails. It answers each offer exactly once.
#include "base/alloc.h"
#include "worker/collective/state.h"

enum { MAX_GROUP_SIZE = 1 << 16 };

// What an offer says besides its shape.
typedef union {
  uint64_t word;
  struct {
    uint8_t kind;
    uint8_t dtype;
    uint8_t merge;
    uint8_t divides;
    uint8_t has_value;  // Or else the payload is the dimensions.
  };
} terms_t;

typedef struct {
  tr_peer_t *peer;  // NULL while it is free.
  uint64_t ticket;
  uint32_t owner;  // As in the offer.
  uint32_t partners;
  terms_t terms;
  tr_tensor_t payload;
} seat_t;

typedef struct {
  tr_entry_t entry;
  uint64_t number;  // Of those with the same identity, the lowest is filled first.
  int32_t size;
  int32_t taken;
  tr_status_t failure;  // Of an offer. All are to hear of it, so it waits for them.
  seat_t seats[];       // By rank.
} meeting_t;

tr_status_t tr_offer_describe(const tr_part_t *part, tr_packet_t *packet) {
  const tr_tensor_t *input = &part->ring.input;
  const tr_reducer_t *reducer = part->collective.reducer;
  terms_t terms = {0};
  terms.kind = (uint8_t)part->collective.kind;
  terms.dtype = (uint8_t)input->dtype;
  terms.merge = reducer ? (uint8_t)reducer->merge : 0;
  terms.divides = reducer && reducer->divides;
  terms.has_value = part->is_small && part->collective.kind != TR_BROADCAST_RECEIVE;
  TR_FIELDS(offer, packet)->terms = terms.word;
  if (terms.has_value) {
    tr_tensor_share(input, &packet->payload);
    return TR_OK;
  }
  TR_TRY(tr_tensor_create(NULL, TR_INT64, TR_SHAPE(input->rank), &packet->payload));
  memcpy(tr_tensor_data(&packet->payload), tr_tensor_dims(input), tr_tensor_bytes(&packet->payload));
  return TR_OK;
}

static tr_shape_t shape_of(const seat_t *seat) {
  const tr_tensor_t *payload = &seat->payload;
  return seat->terms.has_value ? tr_tensor_shape(payload) : (tr_shape_t){(int)payload->count, tr_tensor_data(payload)};
}

static const char *describe(const seat_t *seat, tr_buf_t *storage) {
  static const char *const merges[] = {"minimum", "maximum", "product", "sum"};
  terms_t terms = seat->terms;
  const char *what = terms.kind == TR_ALL_GATHER ? "gather" : "broadcast";
  tr_buf_printf(storage, "a %s%s of %s %s", terms.divides ? "divided " : "",
                terms.kind == TR_ALL_REDUCE ? merges[terms.merge % TR_COUNT_OF(merges)] : what,
                tr_dtype_name(terms.dtype), TR_SHAPE_TEXT(shape_of(seat)));
  return storage->failed ? "something else" : storage->data;
}

static bool agree(const seat_t *a, const seat_t *b) {
  bool both_broadcast = a->terms.kind >= TR_BROADCAST_SEND && b->terms.kind >= TR_BROADCAST_SEND;
  return (both_broadcast ? a->terms.dtype == b->terms.dtype : a->terms.word == b->terms.word) &&
         tr_shape_equal(shape_of(a), shape_of(b));
}

// `own` is the host's part.
static tr_status_t check_terms(const meeting_t *meeting, const tr_part_t *own, int32_t *out_root) {
  const tr_collective_t *collective = &own->collective;
  TR_TRY(tr_status_clone(meeting->failure));
  int32_t senders = 0;
  for (int32_t rank = 0; rank < meeting->size; rank++) {
    const seat_t *seat = &meeting->seats[rank];
    TR_AUTO_BUF ours = {0};
    TR_AUTO_BUF theirs = {0};
    TR_REQUIRE(agree(meeting->seats, seat), "the members of group %d disagree on instance %d: %s has %s, but %s has %s",
               collective->group_key, collective->instance_key, tr_members_own_name(own->roster),
               describe(meeting->seats, &ours), tr_members_at(own->roster, rank)->name, describe(seat, &theirs));
    if (seat->terms.kind != TR_BROADCAST_SEND) continue;
    *out_root = rank;
    senders++;
  }
  TR_REQUIRE(collective->kind < TR_BROADCAST_SEND || senders == 1,
             "instance %d of group %d is a broadcast with %d senders, but must have one", collective->instance_key,
             collective->group_key, senders);
  return TR_OK;
}

// A job that went on with another member than before would be out of step with it, or get a stranger's tensors.
static tr_status_t check_partners(const meeting_t *meeting, const tr_part_t *own, uint32_t *out_partners) {
  enum { ODD_MULTIPLIER = 0x01000193 };
  uint32_t digest = 0;
  for (int32_t rank = 0; rank < meeting->size; rank++) digest = digest * ODD_MULTIPLIER + meeting->seats[rank].owner;
  *out_partners = digest ? digest : 1;
  for (int32_t rank = 0; rank < meeting->size; rank++) {
    if (!meeting->seats[rank].partners || meeting->seats[rank].partners == *out_partners) continue;
    return tr_error(TR_FAILED_PRECONDITION,
                    "the job on %s began collective group %d with other members: one of them has ended or started "
                    "again, and what has taken its place is not in step",
                    tr_members_at(own->roster, rank)->name, own->collective.group_key);
  }
  return TR_OK;
}

static tr_status_t compute(const meeting_t *meeting, const tr_part_t *own, int32_t root, tr_tensor_t *out_result) {
  const tr_tensor_t *first = &meeting->seats[root].payload;
  if (own->collective.kind >= TR_BROADCAST_SEND || meeting->size == 1) {
    tr_tensor_share(first, out_result);
    return TR_OK;
  }
  const tr_reducer_t *reducer = own->collective.reducer;
  int64_t dims[TR_MAX_RANK];
  memcpy(dims, tr_tensor_dims(first), (size_t)first->rank * sizeof *dims);
  TR_REQUIRE(reducer || !__builtin_mul_overflow(dims[0], meeting->size, &dims[0]), "the result would be too large");
  TR_TRY(tr_tensor_create(own->hub->device->memory, first->dtype, (tr_shape_t){first->rank, dims}, out_result));
  char *out = tr_tensor_data(out_result);
  size_t bytes = tr_tensor_bytes(first);
  for (int32_t rank = 0; rank < meeting->size; rank++) {
    const void *values = tr_tensor_data(&meeting->seats[rank].payload);
    if (!reducer) {
      memcpy(out + (size_t)rank * bytes, values, bytes);
    } else if (rank > 0) {
      reducer->combine(reducer, out, rank == 1 ? tr_tensor_data(first) : out, values, first->count);
    }
  }
  if (reducer && reducer->divides) reducer->divide(reducer, out, first->count, meeting->size);
  return TR_OK;
}

static tr_status_t list_tickets(const meeting_t *meeting, tr_tensor_t *out_tickets) {
  TR_TRY(tr_tensor_create(NULL, TR_UINT64, TR_SHAPE(meeting->size), out_tickets));
  uint64_t *tickets = tr_tensor_data(out_tickets);
  for (int32_t rank = 0; rank < meeting->size; rank++) tickets[rank] = meeting->seats[rank].ticket;
  return TR_OK;
}

// Gives all who are there the same answer, which it consumes. The host itself comes last.
static void adjourn(tr_hub_t *hub, meeting_t *meeting, tr_packet_t *answer) {
  for (int32_t rank = meeting->size - 1; rank >= 0; rank--) {
    seat_t *seat = &meeting->seats[rank];
    if (!seat->peer) continue;
    tr_packet_t packet = *answer;
    packet.id = seat->ticket;
    tr_tensor_share(&answer->payload, &packet.payload);
    tr_send_queue_send(&hub->post, seat->peer, &packet);
    tr_peer_release(seat->peer);
    tr_tensor_release(&seat->payload);
  }
  tr_packet_deinit(answer);
  tr_table_remove(&hub->meetings, &meeting->entry);
  tr_status_free(meeting->failure);
  tr_free(meeting);
}

// Consumes `status`.
static void fail(tr_hub_t *hub, meeting_t *meeting, tr_status_t status) {
  tr_packet_t answer = {.kind = TR_PACKET_OUTCOME};
  tr_packet_set_status(&answer, status);
  tr_status_free(status);
  adjourn(hub, meeting, &answer);
}

static void conclude(tr_hub_t *hub, meeting_t *meeting) {
  const tr_part_t *own = tr_part_find(hub, meeting->seats[0].ticket);
  if (!own || !own->group) return;  // It has failed, and its withdrawal is on the way.
  int32_t root = 0;
  uint32_t partners = 0;
  tr_status_t status = check_partners(meeting, own, &partners);
  if (!status) status = check_terms(meeting, own, &root);
  tr_packet_t answer =
      own->is_small ? (tr_packet_t){.kind = TR_PACKET_OUTCOME, .fields = TR_MAKE_FIELDS(outcome, .partners = partners)}
                    : (tr_packet_t){.kind = TR_PACKET_GO, .fields = TR_MAKE_FIELDS(go, (uint64_t)root, partners)};
  if (!status)
    status = own->is_small ? compute(meeting, own, root, &answer.payload) : list_tickets(meeting, &answer.payload);
  if (status) {
    fail(hub, meeting, status);
  } else {
    adjourn(hub, meeting, &answer);
  }
}

static meeting_t *meeting_of(const tr_entry_t *entry) { return TR_CONTAINER_OF(entry, meeting_t, entry); }

// The oldest with this seat free, or else a new one.
static tr_status_t find_room(tr_hub_t *hub, const tr_peer_t *from, const tr_packet_t *offer, meeting_t **out_meeting) {
  uint64_t size = TR_FIELDS(offer, offer)->size;
  uint64_t rank = TR_FIELDS(offer, offer)->rank;
  TR_REQUIRE(size <= MAX_GROUP_SIZE, "a group can have at most %d members", MAX_GROUP_SIZE);
  TR_REQUIRE(rank < size && (rank == 0) == (from == &hub->self), "the offer has the wrong rank");
  for (tr_entry_t *entry = tr_table_find(&hub->meetings, TR_FIELDS(offer, offer)->meeting); entry;
       entry = tr_table_find_next(entry)) {
    meeting_t *meeting = meeting_of(entry);
    if ((uint64_t)meeting->size != size || meeting->seats[rank].peer) continue;
    if (!*out_meeting || meeting->number < (*out_meeting)->number) *out_meeting = meeting;
  }
  if (*out_meeting) return TR_OK;
  meeting_t *meeting = *out_meeting = tr_alloc_array(1, sizeof *meeting + size * sizeof(seat_t));
  if (!meeting) return tr_out_of_memory();
  meeting->number = hub->next_ticket++;
  meeting->size = (int32_t)size;
  tr_table_insert(&hub->meetings, &meeting->entry, TR_FIELDS(offer, offer)->meeting);
  return TR_OK;
}

static tr_status_t check_payload(const tr_packet_t *offer, const seat_t *seat) {
  TR_TRY(tr_status_annotate(tr_status_clone(offer->failure), "the group's first member cannot take a tensor"));
  const tr_tensor_t *payload = &seat->payload;
  TR_REQUIRE(seat->terms.has_value ? payload->dtype == seat->terms.dtype
                                   : payload->dtype == TR_INT64 && payload->count <= TR_MAX_RANK,
             "an offer is malformed");
  return TR_OK;
}

static void receive_offer(tr_hub_t *hub, tr_peer_t *from, tr_packet_t *offer) {
  meeting_t *meeting = NULL;
  tr_status_t status = find_room(hub, from, offer, &meeting);
  if (status) {
    tr_send_queue_send_status(&hub->post, from, (tr_packet_t){.kind = TR_PACKET_OUTCOME, .id = offer->id}, status);
    tr_status_free(status);
    return;
  }
  seat_t *seat = &meeting->seats[TR_FIELDS(offer, offer)->rank];
  *seat = (seat_t){.peer = tr_peer_retain(from),
                   .ticket = offer->id,
                   .owner = TR_FIELDS(offer, offer)->owner,
                   .partners = TR_FIELDS(offer, offer)->partners,
                   .terms.word = TR_FIELDS(offer, offer)->terms};
  tr_tensor_move(&offer->payload, &seat->payload);
  tr_status_keep_first(&meeting->failure, check_payload(offer, seat));
  if (++meeting->taken == meeting->size) conclude(hub, meeting);
}

static void receive_withdrawal(tr_hub_t *hub, const tr_peer_t *from, const tr_packet_t *packet) {
  for (tr_entry_t *entry = tr_table_find(&hub->meetings, TR_FIELDS(retract, packet)->meeting); entry;
       entry = tr_table_find_next(entry)) {
    meeting_t *meeting = meeting_of(entry);
    for (int32_t rank = 0; packet->code && rank < meeting->size; rank++) {
      if (meeting->seats[rank].peer != from || meeting->seats[rank].ticket != packet->id) continue;
      fail(hub, meeting, tr_packet_status(packet));
      return;
    }
  }
}

void tr_meetings_receive(tr_hub_t *hub, tr_peer_t *from, tr_packet_t *packet) {
  if (packet->kind == TR_PACKET_OFFER) {
    receive_offer(hub, from, packet);
  } else {
    receive_withdrawal(hub, from, packet);
  }
}

void tr_meetings_lose_peer(tr_hub_t *hub, const tr_peer_t *peer, tr_status_t reason) {
  for (tr_entry_t *entry = tr_table_next(&hub->meetings, NULL), *next; entry; entry = next) {
    next = tr_table_next(&hub->meetings, entry);
    meeting_t *meeting = meeting_of(entry);
    int32_t rank = 0;
    while (rank < meeting->size && meeting->seats[rank].peer != peer) rank++;
    if (rank < meeting->size)
      fail(hub, meeting,
           tr_status_annotate(tr_status_clone(reason), "the group has lost its member at %s", peer->address));
  }
}
