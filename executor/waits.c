#include "executor/waits.h"

#include "executor/transfer.h"

typedef struct {
  void (*visit)(void *context, Tryst__V1__Wait wait);
  void *context;
  int64_t now;
} visitor_t;

static Tryst__V1__Wait wait_of(const visitor_t *visitor, const tr_node_details_t *node, int64_t since) {
  return (Tryst__V1__Wait){
      .node = (char *)node->name, .op = (char *)node->op_name, .seconds = tr_seconds(TR_MAX(visitor->now - since, 0))};
}

// A user knows nothing of receive nodes, so the wait is shown as that of the first node that needs the tensor.
static void visit_receive(void *context, const tr_recv_t *recv) {
  const visitor_t *visitor = context;
  const tr_transfer_wait_t *waiting = tr_transfer_wait_of(recv);
  if (!waiting) return;
  const tr_node_task_t *node_task = waiting->node_task;
  const tr_plan_node_t *node = node_task->activation->node;
  const tr_plan_node_t *consumer = node->edge_count ? tr_edge_target(node_task->execution->plan, node, 0) : node;
  bool is_send = node->role == TR_ROLE_SEND;
  Tryst__V1__Wait wait = wait_of(visitor, is_send ? node->details : consumer->details, waiting->since);
  wait.tensor = (char *)node->details->tensor_name;
  *(is_send ? &wait.receiver : &wait.sender) = (char *)node->details->other_task;
  visitor->visit(visitor->context, wait);
}

static void visit_all(tr_waits_t *waits, tr_rendezvous_t *rendezvous, visitor_t visitor) {
  visitor.now = tr_coarse_now();
  for (int entry = 0; entry < TR_MAX_LISTED_KERNELS; entry++) {
    const tr_node_details_t *node = atomic_load_explicit(&waits->kernels[entry].node, memory_order_relaxed);
    int64_t since = atomic_load_explicit(&waits->kernels[entry].since, memory_order_relaxed);
    if (node) visitor.visit(visitor.context, wait_of(&visitor, node, since));
  }
  tr_rendezvous_visit_receives(rendezvous, visit_receive, &visitor);
  tr_lock(&waits->mutex);
  if (waits->pulls.next) {
    TR_LIST_FOR_EACH (link, &waits->pulls)
      visit_receive(&visitor, &TR_CONTAINER_OF(link, tr_transfer_wait_t, place_in_pulls)->recv);
  }
  tr_unlock(&waits->mutex);
}

typedef struct {
  tr_buf_t *text;
  int count;
} sentence_t;

static void add_to_sentence(void *context, Tryst__V1__Wait wait) {
  enum { MAX_NAMED = 4 };
  sentence_t *sentence = context;
  if (sentence->count++ >= MAX_NAMED) {
    if (sentence->count == MAX_NAMED + 1) tr_buf_printf(sentence->text, " and more");
    return;
  }
  if (sentence->count > 1) tr_buf_printf(sentence->text, ", ");
  if (wait.sender) {
    tr_buf_printf(sentence->text, "'%.200s' (from %.200s)", wait.tensor, wait.sender);
  } else {
    tr_buf_printf(sentence->text, "'%.200s' (%s)", wait.node, wait.op);
  }
}

void tr_waits_describe(tr_waits_t *waits, tr_rendezvous_t *rendezvous, tr_buf_t *text) {
  visit_all(waits, rendezvous, (visitor_t){add_to_sentence, .context = &(sentence_t){.text = text}});
}

typedef struct {
  tr_report_t *report;
  uint64_t step;
} listing_t;

static void add_to_report(void *context, Tryst__V1__Wait wait) {
  const listing_t *listing = context;
  wait.step = listing->step;
  tr_report_wait(listing->report, wait);
}

void tr_waits_report(tr_waits_t *waits, tr_rendezvous_t *rendezvous, uint64_t step, tr_report_t *report) {
  visit_all(waits, rendezvous, (visitor_t){add_to_report, .context = &(listing_t){report, step}});
}
