// Waits for a job, also while its master is restarted or moved.
#include <time.h>

#include "api/job.h"
#include "rpc/grpc/interrupt.h"

// A master that has stopped responding looks the same as a job that makes no progress. The Watch call is therefore
// renewed this often, since each call that reaches the master brings at least one message.
#define WATCH_LENGTH (10 * TR_SECOND)
#define RECONNECT_PAUSE (200 * TR_MILLISECOND)
#define DEFAULT_RECONNECT_TIMEOUT (300 * TR_SECOND)

const tr_flag_t tr_wait_flags[] = {
    {"reconnect-timeout", "DURATION", "how long to look for a lost master; default: 5m", 0},
    {0},
};

typedef struct {
  const char *id;
  tryst_job_fn *on_update;
  void *context;
  int64_t deadline;
  int64_t reconnect_timeout;
  int64_t lost_time;  // When the master became unreachable, or TR_NEVER.
  bool has_received;  // Whether any call has brought a message.
  bool has_received_in_this_call;
} waiter_t;

static tr_status_t on_message(void *context, void *message) {
  waiter_t *waiter = context;
  waiter->has_received = waiter->has_received_in_this_call = true;
  waiter->lost_time = TR_NEVER;
  if (!waiter->on_update || waiter->on_update(waiter->context, &(tryst_job_t){.message = message})) return TR_OK;
  return tr_error(TR_CANCELLED, "the wait for job %s was given up", waiter->id);
}

// Each try has a channel of its own, which looks the master's name up anew and does not back off.
static tr_status_t try_once(tryst_client_t *client, waiter_t *waiter, tryst_job_t **out_job) {
  tr_channel_t *channel;
  TR_TRY(tr_client_open_channel(client, &channel));
  Tryst__V1__WatchJobRequest watch = TRYST__V1__WATCH_JOB_REQUEST__INIT;
  Tryst__V1__GetJobRequest get = TRYST__V1__GET_JOB_REQUEST__INIT;
  watch.id = get.id = (char *)waiter->id;
  get.with_tensors = true;
  tr_status_t status = TR_OK;
  do {
    tr_status_free(status);
    waiter->has_received_in_this_call = false;
    status =
        tr_channel_stream(channel, TR_JOBS_METHOD("Watch"), &watch, TR_MIN(waiter->deadline, tr_now() + WATCH_LENGTH),
                          &tryst__v1__job__descriptor, on_message, waiter);
  } while (tr_status_code(status) == TR_DEADLINE_EXCEEDED && waiter->has_received_in_this_call);
  if (!status) status = tr_job_call(channel, TR_JOBS_METHOD("Get"), &get, waiter->deadline, out_job);
  tr_channel_destroy(channel);
  return status;
}

tryst_status_t tryst_job_wait(tryst_client_t *client, const char *id, tryst_list_t options, tryst_job_fn *on_update,
                              void *context, int64_t timeout_ms, tryst_job_t **out_job) {
  *out_job = NULL;
  waiter_t waiter = {
      id, on_update, context, tr_deadline_of_timeout(timeout_ms), DEFAULT_RECONNECT_TIMEOUT, .lost_time = TR_NEVER};
  TR_AUTO_ARGUMENTS arguments = {0};
  TR_TRY(tr_arguments_from_options(TR_FLAG_TABLES(tr_wait_flags), options, &arguments));
  TR_TRY(tr_flag_duration(&arguments, "reconnect-timeout", &waiter.reconnect_timeout));
  for (;;) {
    tr_status_t status = try_once(client, &waiter, out_job);
    tr_code_t code = tr_status_code(status);
    if (code == TR_NOT_FOUND && waiter.lost_time != TR_NEVER)
      return tr_status_append(status, " since the master has restarted; it keeps its jobs only with --state-dir");
    if (code != TR_UNAVAILABLE && code != TR_DEADLINE_EXCEEDED) return status;
    int64_t now = tr_now();
    if (now + TR_MILLISECOND >= waiter.deadline) {
      tr_status_free(status);
      return tr_error(TR_DEADLINE_EXCEEDED, "time ran out while waiting for job %s", id);
    }
    waiter.lost_time = TR_MIN(waiter.lost_time, now);
    if (!waiter.has_received || now - waiter.lost_time >= waiter.reconnect_timeout) {
      tr_status_t lost =
          tr_error(TR_UNAVAILABLE, "%s: %s", waiter.has_received ? "the master has not come back" : "no answer",
                   tr_status_message(status));
      tr_status_free(status);
      return lost;
    }
    tr_status_free(status);
    nanosleep(&(struct timespec){.tv_nsec = TR_MIN(RECONNECT_PAUSE, waiter.deadline - now)}, NULL);
    if (tr_is_interrupted()) return tr_error(TR_CANCELLED, TR_INTERRUPTED_MESSAGE);
  }
}
