#include "master/expiry.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "master/session_internal.h"
#include "master/session_tasks.h"
#include "master/task_link.h"

enum { PERIODS_PER_TIMEOUT = 4, CLAIM_DELAY_MILLISECONDS = 500 };

struct tr_master_expiry {
  const tr_master_options_t *options;
  tr_session_manager_t *sessions;
  tr_timer_t idle_timer;
  tr_timer_t claim_timer;
  tr_mutex_t mutex;  // Guards `is_stopped`, and is held while starting `claim_timer`, so that a stop is final.
  bool is_stopped;
};

static void collect_if_expired(void *expired, tr_session_t *session, bool is_internal) {
  if (is_internal || tr_session_count_idle_period(session) <= PERIODS_PER_TIMEOUT) return;
  tr_session_t **slot = (tr_session_t **)tr_buf_extend(expired, sizeof(tr_session_t *));
  if (slot) *slot = tr_session_retain(session);
}

static void start_idle_timer(tr_master_expiry_t *expiry);

static void close_expired_sessions(tr_timer_t *timer) {
  tr_master_expiry_t *expiry = TR_CONTAINER_OF(timer, tr_master_expiry_t, idle_timer);
  TR_AUTO_BUF expired = {0};
  tr_session_manager_visit(expiry->sessions, collect_if_expired, &expired);
  for (size_t i = 0; i < expired.size / sizeof(tr_session_t *); i++) {
    TR_AUTO_SESSION *session = ((tr_session_t **)expired.data)[i];
    tr_session_manager_close(expiry->sessions, session, tr_error(TR_ABORTED, "the session has expired"));
  }
  start_idle_timer(expiry);
}

static void start_idle_timer(tr_master_expiry_t *expiry) {
  int64_t period = expiry->options->limits.session_timeout / PERIODS_PER_TIMEOUT;
  tr_timer_start(expiry->options->env->timers, &expiry->idle_timer, tr_deadline_after(period, 1),
                 close_expired_sessions);
}

// The sessions to claim on one task.
typedef struct {
  tr_buf_t address;
  tr_buf_t ids;
} claim_t;

// Claims go by address, because sessions may know one task by different names. Returns NULL if there is no memory.
static claim_t *find_or_add_claim(tr_buf_t *claims, const char *address) {
  for (size_t i = 0; i < claims->size / sizeof(claim_t); i++) {
    claim_t *claim = (claim_t *)claims->data + i;
    if (tr_str_is(tr_buf_str(&claim->address), address)) return claim;
  }
  claim_t *claim = tr_buf_extend(claims, sizeof *claim);
  if (!claim) return NULL;
  *claim = (claim_t){0};
  tr_buf_printf(&claim->address, "%s", address);
  return claim;
}

static void send_claim(const tr_master_expiry_t *expiry, claim_t *claim) {
  Tryst__V1__ClaimSessions message = TRYST__V1__CLAIM_SESSIONS__INIT;
  message.session = (uint64_t *)claim->ids.data;
  message.n_session = claim->ids.size / sizeof(uint64_t);
  Tryst__V1__TaskRequest request = TRYST__V1__TASK_REQUEST__INIT;
  request.request_case = TRYST__V1__TASK_REQUEST__REQUEST_CLAIM_SESSIONS;
  request.claim_sessions = &message;
  if (!claim->address.failed) tr_task_link_notify(expiry->options, claim->address.data, &request);
  tr_buf_deinit(&claim->address);
  tr_buf_deinit(&claim->ids);
}

static void collect_claims(void *claims, tr_session_t *session, TR_UNUSED bool is_internal) {
  const tr_cluster_view_t *view = tr_session_view(session);
  uint64_t id = tr_session_id(session);
  for (int32_t task = 0; task < tr_cluster_view_count(view); task++) {
    if (!tr_session_tasks_take_claim(tr_session_tasks(session), task)) continue;
    claim_t *claim = find_or_add_claim(claims, tr_cluster_view_task(view, task)->address);
    if (claim) tr_buf_append(&claim->ids, &id, sizeof id);
  }
}

static void send_claims(tr_timer_t *timer) {
  const tr_master_expiry_t *expiry = TR_CONTAINER_OF(timer, tr_master_expiry_t, claim_timer);
  TR_AUTO_BUF claims = {0};
  tr_session_manager_visit(expiry->sessions, collect_claims, &claims);
  for (size_t i = 0; i < claims.size / sizeof(claim_t); i++) send_claim(expiry, (claim_t *)claims.data + i);
}

typedef struct {
  const char *address;
  bool needs_claim;
} lost_link_t;

static void note_lost_link(void *context, tr_session_t *session, TR_UNUSED bool is_internal) {
  lost_link_t *lost = context;
  lost->needs_claim |= tr_session_tasks_note_lost_link(tr_session_tasks(session), lost->address);
}

static void lose_link(void *context, tr_peer_t *link, TR_UNUSED tr_status_t reason) {
  tr_master_expiry_t *expiry = context;
  if (link->is_stock) return;
  lost_link_t lost = {.address = link->address};
  tr_session_manager_visit(expiry->sessions, note_lost_link, &lost);
  tr_lock(&expiry->mutex);
  if (lost.needs_claim && !expiry->is_stopped) {
    tr_timer_start(expiry->options->env->timers, &expiry->claim_timer,
                   tr_deadline_after(CLAIM_DELAY_MILLISECONDS, TR_MILLISECOND), send_claims);
  }
  tr_unlock(&expiry->mutex);
}

tr_status_t tr_master_expiry_create(const tr_master_options_t *options, tr_session_manager_t *sessions,
                                    tr_master_expiry_t **out_expiry) {
  tr_master_expiry_t *expiry = *out_expiry = TR_NEW(tr_master_expiry_t);
  if (!expiry) return tr_out_of_memory();
  expiry->options = options;
  expiry->sessions = sessions;
  tr_dispatcher_add(tr_links_dispatcher(options->links), (tr_receiver_t){expiry, .lose = lose_link});
  start_idle_timer(expiry);
  return TR_OK;
}

void tr_master_expiry_stop(tr_master_expiry_t *expiry) {
  tr_lock(&expiry->mutex);
  expiry->is_stopped = true;
  tr_unlock(&expiry->mutex);
  tr_timer_stop(expiry->options->env->timers, &expiry->idle_timer);
  tr_timer_stop(expiry->options->env->timers, &expiry->claim_timer);
}

void tr_master_expiry_destroy(tr_master_expiry_t *expiry) { tr_free(expiry); }
