// Other tasks' sends and receives at this task's store. A receive gets its tensor on loan, and settles once it knows
// that its step still wants it.
#include "base/alloc.h"
#include "rendezvous/global/state.h"

typedef struct {
  tr_customer_t customer;
  tr_entry_t entry;
  tr_peer_t *peer;
  uint64_t job;
  uint64_t attempt;
  bool awaits_tensor;
  size_t name_size;
  char name[];
} guest_t;

static guest_t *guest_of(const tr_entry_t *entry) { return TR_CONTAINER_OF(entry, guest_t, entry); }

static void drop(tr_station_t *station, guest_t *guest) {
  tr_table_remove(&station->guests, &guest->entry);
  tr_tensor_release(&guest->customer.party.value);
  tr_peer_release(guest->peer);
  tr_free(guest);
}

static void send_off(tr_station_t *station, guest_t *guest, bool keeps_loan) {
  tr_store_withdraw(&station->store, &guest->customer.party, keeps_loan);
  drop(station, guest);
}

// Consumes `status`.
static void refuse(tr_station_t *station, tr_peer_t *peer, uint64_t ticket, tr_status_t status) {
  tr_send_queue_send_status(&station->post, peer, (tr_packet_t){.kind = TR_PACKET_ANSWER, .id = ticket}, status);
  tr_status_free(status);
}

static void answer(tr_station_t *station, tr_customer_t *customer, tr_status_t status) {
  guest_t *guest = TR_CONTAINER_OF(customer, guest_t, customer);
  bool has_loan = !status && customer->party.borrows;
  tr_packet_t packet = {.kind = TR_PACKET_ANSWER,
                        .id = guest->entry.hash,
                        .fields = TR_MAKE_FIELDS(answer, .serial = customer->party.serial)};
  tr_packet_set_status(&packet, status);
  tr_status_free(status);
  if (has_loan) tr_tensor_move(&customer->party.value, &packet.payload);
  tr_send_queue_send(&station->post, guest->peer, &packet);
  if (!has_loan) drop(station, guest);
}

static tr_status_t admit(tr_station_t *station, tr_peer_t *from, const tr_packet_t *packet) {
  TR_TRY(tr_status_clone(packet->failure));
  tr_str_t name = tr_packet_bytes(packet);
  TR_REQUIRE(name.size <= TR_MAX_STORE_NAME_SIZE && TR_FIELDS(visit, packet)->dtype < TR_DTYPE_COUNT,
             "the request is malformed");
  bool is_receive = TR_FIELDS(visit, packet)->is_receive;
  tr_store_owner_t *owner = NULL;  // That of a send is looked up when its tensor has come.
  if (is_receive)
    TR_TRY(tr_account_find(station, TR_FIELDS(visit, packet)->job, TR_FIELDS(visit, packet)->attempt, &owner));
  guest_t *guest = tr_alloc(sizeof *guest + name.size);
  if (!guest) return tr_out_of_memory();
  *guest = (guest_t){
      .customer = {{.dtype = (tr_dtype_t)TR_FIELDS(visit, packet)->dtype, .borrows = is_receive, .owner = owner},
                   answer},
      .peer = tr_peer_retain(from),
      .job = TR_FIELDS(visit, packet)->job,
      .attempt = TR_FIELDS(visit, packet)->attempt,
      .awaits_tensor = !is_receive,
      .name_size = name.size};
  memcpy(guest->name, name.data, name.size);
  tr_table_insert(&station->guests, &guest->entry, packet->id);
  if (is_receive) tr_store_receive(&station->store, name, &guest->customer.party);
  return TR_OK;
}

static void deposit(tr_station_t *station, guest_t *guest, tr_packet_t *packet) {
  guest->awaits_tensor = false;
  tr_party_t *party = &guest->customer.party;
  tr_tensor_move(&packet->payload, &party->value);
  tr_status_t status = tr_status_clone(packet->failure);
  if (!status && !tr_tensor_is_set(&party->value)) status = tr_invalid("the tensor is missing");
  if (!status) status = tr_account_find(station, guest->job, guest->attempt, &party->owner);
  if (status) {
    answer(station, &guest->customer, status);
  } else {
    tr_store_send(&station->store, (tr_str_t){guest->name, guest->name_size}, party);
  }
}

void tr_guests_receive(tr_station_t *station, tr_peer_t *from, tr_packet_t *packet) {
  tr_entry_t *entry = tr_table_find(&station->guests, packet->id);
  while (entry && guest_of(entry)->peer != from) entry = tr_table_find_next(entry);
  if (!entry && packet->kind == TR_PACKET_VISIT) {
    tr_status_t status = admit(station, from, packet);
    if (status) refuse(station, from, packet->id, status);
  } else if (entry && packet->kind == TR_PACKET_SETTLE) {
    send_off(station, guest_of(entry), TR_FIELDS(settle, packet)->is_taken);
  } else if (entry && packet->kind == TR_PACKET_DEPOSIT && guest_of(entry)->awaits_tensor) {
    deposit(station, guest_of(entry), packet);
  }
}

// The tensor cannot leave this task, so it stays.
void tr_guests_bounce(tr_station_t *station, uint64_t ticket, tr_status_t status) {
  tr_entry_t *entry = tr_table_find(&station->guests, ticket);
  if (entry) {
    refuse(station, guest_of(entry)->peer, ticket, status);
    send_off(station, guest_of(entry), false);
  } else {
    tr_status_free(status);
  }
}

// Sending one off may answer and drop others, so each is looked up anew.
void tr_guests_lose_peer(tr_station_t *station, tr_peer_t *peer) {
  TR_AUTO_BUF tickets = {0};
  for (const tr_entry_t *entry = NULL; (entry = tr_table_next(&station->guests, entry));) {
    if (guest_of(entry)->peer == peer) tr_buf_append(&tickets, &entry->hash, sizeof entry->hash);
  }
  for (size_t i = 0; i < tickets.size / sizeof(uint64_t); i++)
    tr_guests_receive(station, peer,
                      &(tr_packet_t){.kind = TR_PACKET_SETTLE, .id = ((const uint64_t *)tickets.data)[i]});
}
