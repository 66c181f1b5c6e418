#include "rendezvous/global/store.h"

#include "base/alloc.h"
#include "base/random.h"
#include "tensor/elements.h"

// All that there is under one name. It exists only while something is.
typedef struct tr_line {
  tr_entry_t entry;
  tr_list_t tensors;
  tr_list_t receivers;
  tr_party_t *borrower;  // Of the first tensor. Nobody gets a later one meanwhile, since this one may come back.
  size_t name_size;
  char name[];
} line_t;

typedef struct tr_stored {
  tr_list_t link;
  tr_tensor_t value;   // Empty if it was dropped while on loan.
  tr_party_t *sender;  // While that is held.
  tr_store_owner_t *owner;
  uint64_t serial;
  size_t size;
  size_t uncounted_size;  // What its buffers do not count for in the budget.
  bool is_parked;
  int64_t time;
} stored_t;

static line_t *line_of(const tr_entry_t *entry) { return TR_CONTAINER_OF(entry, line_t, entry); }
static stored_t *stored_of(const tr_list_t *link) { return TR_CONTAINER_OF(link, stored_t, link); }
static tr_party_t *party_of(const tr_list_t *link) { return TR_CONTAINER_OF(link, tr_party_t, link); }

void tr_store_init(tr_store_t *store) {
  tr_list_init(&store->held);
  store->next_serial = tr_random_id();
}

void tr_store_deinit(tr_store_t *store) {
  tr_store_clear(store, TR_OK);
  tr_table_deinit(&store->lines);
}

static tr_status_t find_or_add(tr_store_t *store, tr_str_t name, line_t **out_line) {
  uint64_t hash = tr_str_hash(name);
  for (tr_entry_t *entry = tr_table_find(&store->lines, hash); entry; entry = tr_table_find_next(entry)) {
    line_t *line = *out_line = line_of(entry);
    if (tr_str_equal((tr_str_t){line->name, line->name_size}, name)) return TR_OK;
  }
  line_t *line = *out_line = tr_alloc_array(1, sizeof *line + name.size + 1);
  if (!line) return tr_out_of_memory();
  line->name_size = name.size;
  memcpy(line->name, name.data, name.size);
  tr_list_init(&line->tensors);
  tr_list_init(&line->receivers);
  tr_table_insert(&store->lines, &line->entry, hash);
  return TR_OK;
}

static void detach(tr_party_t *party) {
  tr_list_unlink(&party->link);
  if (party->stored) party->stored->sender = NULL;
  party->stored = NULL;
  party->line = NULL;
}

static void dismiss(tr_store_t *store, tr_party_t *party, tr_status_t status) {
  detach(party);
  store->answer(store, party, status);
}

// A sender is let go only after those before it under its name.
static bool park(tr_store_t *store, const line_t *line, stored_t *stored) {
  if (stored->link.previous != &line->tensors && stored_of(stored->link.previous)->sender) return false;
  size_t free_size = tr_memory_limit(store->memory) - tr_memory_in_use(store->memory);
  if (store->parked_bytes && store->parked_bytes + stored->size + stored->uncounted_size > free_size) return false;
  tr_status_t refusal = tr_memory_reserve(store->memory, stored->uncounted_size);
  stored->is_parked = !refusal;
  tr_status_free(refusal);
  if (!stored->is_parked) return false;
  store->parked_bytes += stored->size;
  dismiss(store, stored->sender, TR_OK);
  return true;
}

void tr_store_review(tr_store_t *store) {
  TR_LIST_FOR_EACH (link, &store->held) park(store, party_of(link)->line, party_of(link)->stored);
}

// Its sender is gone. A tensor that is on loan leaves an empty place until the loan ends.
static void discard(tr_store_t *store, line_t *line, stored_t *stored) {
  if (stored->is_parked) {
    store->parked_bytes -= stored->size;
    tr_memory_unreserve(store->memory, stored->uncounted_size);
  }
  stored->is_parked = false;
  tr_tensor_release(&stored->value);
  if (line->borrower && tr_list_first(&line->tensors) == &stored->link) return;
  tr_list_unlink(&stored->link);
  tr_free(stored);
}

static void hand_out_first(tr_store_t *store, line_t *line) {
  stored_t *stored = stored_of(tr_list_first(&line->tensors));
  if (stored->sender) dismiss(store, stored->sender, TR_OK);
  discard(store, line, stored);
  store->received_count++;
}

static tr_status_t check_receiver(const line_t *line, const tr_party_t *receiver, const stored_t *stored) {
  if (receiver->cancel) TR_TRY(tr_cancel_reason(receiver->cancel));
  TR_REQUIRE(!receiver->dtype || receiver->dtype == stored->value.dtype,
             "the next tensor named '%s' is %s, but the receive is for %s", line->name,
             tr_dtype_name(stored->value.dtype), tr_dtype_name(receiver->dtype));
  return TR_OK;
}

// A loan counts as an exchange too, since a broken link can hide that it was kept.
static void share(const stored_t *stored, tr_party_t *receiver) {
  tr_tensor_share(&stored->value, &receiver->value);
  receiver->serial = stored->serial;
  if (stored->owner) stored->owner->has_exchanged = true;
  if (receiver->owner) receiver->owner->has_exchanged = true;
}

// Follows every change to a line, and may free it.
static void advance(tr_store_t *store, line_t *line) {
  while (!line->borrower && !tr_list_is_empty(&line->tensors) && !tr_list_is_empty(&line->receivers)) {
    tr_party_t *receiver = party_of(tr_list_pop(&line->receivers));
    const stored_t *stored = stored_of(tr_list_first(&line->tensors));
    tr_status_t status = check_receiver(line, receiver, stored);
    if (!status) share(stored, receiver);
    if (!status && receiver->borrows) {
      line->borrower = receiver;
      store->answer(store, receiver, TR_OK);
      continue;
    }
    if (!status) hand_out_first(store, line);
    dismiss(store, receiver, status);
  }
  if (tr_list_is_empty(&line->tensors) && tr_list_is_empty(&line->receivers)) {
    tr_table_remove(&store->lines, &line->entry);
    tr_free(line);
  }
  for (tr_list_t *link; (link = tr_list_first(&store->held));) {
    if (!park(store, party_of(link)->line, party_of(link)->stored)) break;
  }
}

// It recurses no deeper than variants nest.
static void measure(const tr_tensor_t *tensor, stored_t *stored) {
  size_t uncounted = tr_tensor_uncounted_bytes(tensor);
  stored->uncounted_size += uncounted;
  stored->size += TR_MAX(tr_tensor_bytes(tensor), uncounted);
  for (int64_t i = 0; tensor->dtype == TR_VARIANT && i < tensor->count; i++) {
    const tr_variant_t *variant = (const tr_variant_t *)tr_tensor_object(tensor, i);
    for (int64_t j = 0; variant && j < variant->count; j++) {
      if (tr_tensor_is_set(&variant->items[j])) measure(&variant->items[j], stored);
    }
  }
}

void tr_store_send(tr_store_t *store, tr_str_t name, tr_party_t *party) {
  line_t *line;
  stored_t *stored = TR_NEW(stored_t);
  tr_status_t status = stored ? find_or_add(store, name, &line) : tr_out_of_memory();
  if (status) {
    tr_free(stored);
    store->answer(store, party, status);
    return;
  }
  size_t overhead = sizeof *stored + sizeof *line + name.size;
  *stored = (stored_t){.sender = party,
                       .owner = party->owner,
                       .serial = store->next_serial++,
                       .size = overhead,
                       .uncounted_size = overhead,
                       .time = tr_now()};
  tr_tensor_move(&party->value, &stored->value);
  measure(&stored->value, stored);
  party->line = line;
  party->stored = stored;
  tr_list_append(&line->tensors, &stored->link);
  tr_list_append(&store->held, &party->link);
  park(store, line, stored);
  advance(store, line);
}

void tr_store_receive(tr_store_t *store, tr_str_t name, tr_party_t *party) {
  line_t *line;
  tr_status_t status = find_or_add(store, name, &line);
  if (status) {
    store->answer(store, party, status);
    return;
  }
  party->line = line;
  party->start_time = tr_now();
  tr_list_append(&line->receivers, &party->link);
  advance(store, line);
}

void tr_store_withdraw(tr_store_t *store, tr_party_t *party, bool keeps_loan) {
  line_t *line = party->line;
  stored_t *stored = party->stored;
  if (!line) return;
  detach(party);
  if (stored) discard(store, line, stored);
  if (line->borrower == party) {
    line->borrower = NULL;
    stored = stored_of(tr_list_first(&line->tensors));
    if (keeps_loan) {
      hand_out_first(store, line);
    } else if (!tr_tensor_is_set(&stored->value)) {
      discard(store, line, stored);
    }
  }
  advance(store, line);
}

static void disown_line(tr_store_t *store, line_t *line, tr_store_owner_t *owner, bool keeps_tensors,
                        tr_status_t reason) {
  if (line->borrower && line->borrower->owner == owner) line->borrower->owner = NULL;
  TR_LIST_FOR_EACH (link, &line->receivers) {
    if (party_of(link)->owner == owner) dismiss(store, party_of(link), tr_status_clone(reason));
  }
  TR_LIST_FOR_EACH (link, &line->tensors) {
    stored_t *stored = stored_of(link);
    if (stored->owner != owner) continue;
    stored->owner = NULL;
    if (!keeps_tensors) discard(store, line, stored);
  }
}

void tr_store_disown(tr_store_t *store, tr_store_owner_t *owner, bool keeps_tensors, tr_status_t reason) {
  TR_LIST_FOR_EACH (link, &store->held) {  // First, so that the room that the rest makes parks none of these.
    tr_party_t *sender = party_of(link);
    if (sender->owner == owner) dismiss(store, sender, tr_status_clone(reason));
  }
  for (tr_entry_t *entry = tr_table_next(&store->lines, NULL), *next; entry; entry = next) {
    next = tr_table_next(&store->lines, entry);
    disown_line(store, line_of(entry), owner, keeps_tensors, reason);
    advance(store, line_of(entry));
  }
}

void tr_store_clear(tr_store_t *store, tr_status_t reason) {
  TR_LIST_FOR_EACH (link, &store->held) dismiss(store, party_of(link), tr_status_clone(reason));
  for (tr_entry_t *entry = tr_table_next(&store->lines, NULL), *next; entry; entry = next) {
    next = tr_table_next(&store->lines, entry);
    line_t *line = line_of(entry);
    TR_LIST_FOR_EACH (link, &line->tensors) {
      if (stored_of(link)->owner) stored_of(link)->owner->has_lost_tensors = true;
      discard(store, line, stored_of(link));
    }
    TR_LIST_FOR_EACH (link, &line->receivers) dismiss(store, party_of(link), tr_status_clone(reason));
    advance(store, line);
  }
}

void tr_store_report(const tr_store_t *store, tr_report_t *report) {
  int64_t now = tr_now();
  size_t held_count = 0;
  for (const tr_entry_t *entry = NULL; (entry = tr_table_next(&store->lines, entry));) {
    line_t *line = line_of(entry);
    TR_LIST_FOR_EACH (link, &line->tensors) {
      const stored_t *stored = stored_of(link);
      held_count += stored->sender != NULL;
      if (!tr_tensor_is_set(&stored->value)) continue;
      tr_report_parked(report,
                       (Tryst__V1__Parked){.key = line->name,
                                           .bytes = stored->size - sizeof *stored - sizeof *line - line->name_size,
                                           .seconds = tr_seconds(now - stored->time)});
    }
    TR_LIST_FOR_EACH (link, &line->receivers) {
      tr_report_parked(
          report, (Tryst__V1__Parked){
                      .key = line->name, .is_receive = true, .seconds = tr_seconds(now - party_of(link)->start_time)});
    }
  }
  tr_report_gauge(report,
                  (tr_metric_t){.name = "tryst_global_rendezvous_held_sends",
                                .help = "Sends that wait for room in the global rendezvous."},
                  (double)held_count);
  tr_report_counter(report,
                    (tr_metric_t){.name = "tryst_global_rendezvous_received_total",
                                  .help = "Tensors that were received from this task's global rendezvous."},
                    store->received_count);
}
