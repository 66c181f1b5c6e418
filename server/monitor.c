// The monitor queries tasks with gRPC calls and not over links, so that observing a cluster cannot disturb it. A link
// that broke during a query would fail steps.
#include "server/monitor.h"

#include "base/alloc.h"
#include "monitor/text.h"

#define TASK_STATUS_PATH "/tryst.v1.Monitor/GetTaskStatus"
#define HEALTH(name) TRYST__V1__TASK_STATUS__HEALTH__##name

enum { TASK_TIMEOUT_MILLISECONDS = 1500, MAX_REQUESTS = 64, LISTED_JOBS = 12 };

struct tr_monitor {
  tr_monitor_options_t options;
  tr_cancel_t stopping;
  tr_mutex_t mutex;  // Guards `request_count`, and the `pending_count` of every query.
  tr_condition_t changed;
  int request_count;  // Requests for the cluster's status that are under way.
};

static tr_status_t describe_own_task(const tr_monitor_t *monitor, bool with_metrics, tr_arena_t *arena,
                                     Tryst__V1__TaskStatus **out_status) {
  tr_report_t report = {0};
  monitor->options.describe(monitor->options.context, &report);
  int64_t counts[TR_JOB_STATE_COUNT];
  tr_jobs_count(monitor->options.jobs, counts);
  for (tr_job_state_t state = TR_JOB_STATE(QUEUED); (int)state < TR_JOB_STATE_COUNT; state++) {
    tr_report_gauge(&report, (tr_metric_t){"tryst_jobs", "Jobs of this master.", {"state", tr_job_state_name(state)}},
                    (double)counts[state]);
  }
  TR_TRY(tr_report_finish(&report, arena, out_status));
  if (!with_metrics) (*out_status)->n_metric = 0;
  return TR_OK;
}

typedef struct {
  tr_unary_t call;
  tr_monitor_t *monitor;
  int32_t *pending_count;
  const tr_task_t *task;
  tr_status_t status;
  tr_buf_t response;
} task_query_t;

static void on_response(tr_unary_t *call, tr_status_t status, tr_reader_t response) {
  task_query_t *query = TR_CONTAINER_OF(call, task_query_t, call);
  size_t size = status ? 0 : response.remaining;
  void *space = size ? tr_buf_extend(&query->response, size) : NULL;
  if (space) tr_reader_read(&response, space, size);
  query->status = status ? status : tr_buf_status(&query->response);
  tr_monitor_t *monitor = query->monitor;
  tr_lock(&monitor->mutex);
  if (--*query->pending_count == 0) tr_broadcast(&monitor->changed);
  tr_unlock(&monitor->mutex);
}

// A stock TensorFlow server answers UNIMPLEMENTED, which shows that it is serving.
static Tryst__V1__TaskStatus *read_response(task_query_t *query, tr_arena_t *arena) {
  Tryst__V1__TaskStatus *task = NULL;
  if (!query->status)
    query->status = tr_message_unpack(&tryst__v1__task_status__descriptor, tr_buf_str(&query->response), arena, &task);
  if (!task && !(task = tr_message_new(&tryst__v1__task_status__descriptor, arena))) return NULL;
  tr_code_t code = tr_status_code(query->status);
  const char *problem = NULL;
  if (code == TR_UNIMPLEMENTED) {
    task->health = HEALTH(SERVING);
    task->protocol = "tensorflow";
  } else if (code != TR_CODE_OK) {
    task->health = HEALTH(UNREACHABLE);
    problem = code == TR_DEADLINE_EXCEEDED ? "it did not answer in time" : tr_status_message(query->status);
    if (!(task->problem = tr_arena_strdup(arena, tr_str(problem)))) return NULL;
  } else if (strcmp(task->name, query->task->name) != 0) {
    if (!(task->problem = tr_arena_printf(arena, "the process at this address is %s", task->name))) return NULL;
  }
  task->name = (char *)query->task->name;
  task->address = (char *)query->task->address;
  return task;
}

static tr_status_t query_other_tasks(tr_monitor_t *monitor, bool with_metrics, tr_arena_t *arena,
                                     Tryst__V1__ClusterStatus *status) {
  const tr_cluster_t *cluster = monitor->options.cluster;
  int32_t count = cluster->tasks.count - (monitor->options.own_task != NULL);
  TR_AUTO_FREE task_query_t *queries = tr_alloc_array((size_t)count + 1, sizeof *queries);
  if (!queries) return tr_out_of_memory();
  Tryst__V1__GetTaskStatusRequest request = TRYST__V1__GET_TASK_STATUS_REQUEST__INIT;
  request.with_metrics = with_metrics;
  int64_t deadline = tr_deadline_after(TASK_TIMEOUT_MILLISECONDS, TR_MILLISECOND);
  int32_t pending_count = count;
  const tr_task_t *own = monitor->options.own_task;
  for (int32_t i = 0; i < count; i++) {
    const tr_task_t *task = &cluster->tasks.items[i];
    if (own && task >= own) task++;
    tr_unary_t call = {.address = task->address,
                       .method = TASK_STATUS_PATH,
                       .deadline = deadline,
                       .cancel = &monitor->stopping,
                       .done = on_response};
    queries[i] = (task_query_t){call, monitor, &pending_count, .task = task};
    tr_unary_start_message(monitor->options.async_client, &queries[i].call, &request);
  }
  tr_lock(&monitor->mutex);
  while (pending_count) tr_wait(&monitor->changed, &monitor->mutex);
  tr_unlock(&monitor->mutex);
  bool is_complete = true;
  for (int32_t i = 0; i < count; i++) {
    is_complete &= (status->task[status->n_task++] = read_response(&queries[i], arena)) != NULL;
    tr_status_free(queries[i].status);
    tr_buf_deinit(&queries[i].response);
  }
  return is_complete ? TR_OK : tr_out_of_memory();
}

// Running jobs come first, however many jobs were submitted after them.
static tr_status_t list_jobs(tr_jobs_t *jobs, tr_arena_t *arena, Tryst__V1__ClusterStatus *status) {
  Tryst__V1__ListJobsRequest request = TRYST__V1__LIST_JOBS_REQUEST__INIT;
  request.page_size = LISTED_JOBS;
  request.with_history = true;
  Tryst__V1__ListJobsResponse *newest;
  Tryst__V1__ListJobsResponse *running;
  TR_TRY(tr_jobs_list(jobs, &request, arena, &newest));
  request.state = TRYST__V1__JOB__STATE__RUNNING;
  TR_TRY(tr_jobs_list(jobs, &request, arena, &running));
  if (!(status->job = TR_ARENA_NEW(arena, Tryst__V1__Job *, 2 * LISTED_JOBS))) return tr_out_of_memory();
  for (size_t i = 0; i < running->n_job; i++) status->job[status->n_job++] = running->job[i];
  for (size_t i = 0; i < newest->n_job; i++) {
    size_t duplicate = 0;
    while (duplicate < running->n_job && strcmp(running->job[duplicate]->id, newest->job[i]->id) != 0) duplicate++;
    if (duplicate == running->n_job) status->job[status->n_job++] = newest->job[i];
  }
  return TR_OK;
}

static tr_status_t collect_status(tr_monitor_t *monitor, tr_monitor_scope_t scope, bool with_metrics, tr_arena_t *arena,
                                  Tryst__V1__ClusterStatus **out_status) {
  const tr_monitor_options_t *options = &monitor->options;
  Tryst__V1__ClusterStatus *status = *out_status = tr_message_new(&tryst__v1__cluster_status__descriptor, arena);
  if (!status || !(status->task = TR_ARENA_NEW(arena, Tryst__V1__TaskStatus *, options->cluster->tasks.count + 1)))
    return tr_out_of_memory();
  if (scope == TR_MONITOR_EVERYTHING) {
    TR_TRY(tr_master_timeline(options->master, arena, &status->timeline));
    TR_TRY(list_jobs(options->jobs, arena, status));
  }
  status->time = tr_seconds(tr_wall_time());
  TR_TRY(describe_own_task(monitor, with_metrics, arena, &status->task[status->n_task++]));
  return scope == TR_MONITOR_OWN_TASK ? TR_OK : query_other_tasks(monitor, with_metrics, arena, status);
}

static tr_status_t begin_request(tr_monitor_t *monitor) {
  tr_lock(&monitor->mutex);
  tr_status_t status = tr_cancel_reason(&monitor->stopping);
  if (!status && monitor->request_count == MAX_REQUESTS)
    status =
        tr_error(TR_RESOURCE_EXHAUSTED, "%d requests for the status are under way, which is the limit", MAX_REQUESTS);
  monitor->request_count += !status;
  tr_unlock(&monitor->mutex);
  return status;
}

static void end_request(tr_monitor_t *monitor) {
  tr_lock(&monitor->mutex);
  if (--monitor->request_count == 0) tr_broadcast(&monitor->changed);
  tr_unlock(&monitor->mutex);
}

tr_status_t tr_monitor_get_status(tr_monitor_t *monitor, tr_monitor_scope_t scope, bool with_metrics, tr_arena_t *arena,
                                  Tryst__V1__ClusterStatus **out_status) {
  TR_TRY(begin_request(monitor));
  tr_status_t status = collect_status(monitor, scope, with_metrics, arena, out_status);
  end_request(monitor);
  return status;
}

static void *answer_status(void *context) {
  tr_request_t *request = context;
  tr_monitor_t *monitor = request->service;
  tr_arena_t arena = {0};
  Tryst__V1__GetStatusRequest *message;
  Tryst__V1__ClusterStatus *response = NULL;
  tr_status_t status = tr_request_unpack(request, &tryst__v1__get_status_request__descriptor, &arena, &message);
  if (!status) status = collect_status(monitor, TR_MONITOR_EVERYTHING, message->with_metrics, &arena, &response);
  if (!status) tr_message_sanitize(response);
  tr_request_reply(request, status, response);
  tr_arena_deinit(&arena);
  end_request(monitor);
  return NULL;
}

// Each call gets its own thread, since all of the server's threads may be stuck just when somebody wants to know why.
static void get_status(tr_request_t *request) {
  tr_monitor_t *monitor = request->service;
  tr_status_t status = begin_request(monitor);
  if (status) {
    tr_request_reply(request, status, NULL);
    return;
  }
  pthread_t thread;
  int error_number = pthread_create(&thread, NULL, answer_status, request);
  if (error_number) {
    tr_request_reply(request, tr_system_error(error_number, "starting a thread"), NULL);
    end_request(monitor);
  } else {
    pthread_detach(thread);
  }
}

static void get_task_status(tr_request_t *request) {
  TR_AUTO_ARENA arena = {0};
  Tryst__V1__GetTaskStatusRequest *message;
  Tryst__V1__TaskStatus *response = NULL;
  tr_status_t status = tr_request_unpack(request, &tryst__v1__get_task_status_request__descriptor, &arena, &message);
  if (!status) status = describe_own_task(request->service, message->with_metrics, &arena, &response);
  if (!status) tr_message_sanitize(response);
  tr_request_reply(request, status, response);
}

tr_status_t tr_monitor_create(const tr_monitor_options_t *options, tr_listener_t *listener,
                              tr_monitor_t **out_monitor) {
  tr_monitor_t *monitor = *out_monitor = TR_NEW(tr_monitor_t);
  if (!monitor) return tr_out_of_memory();
  monitor->options = *options;
  TR_TRY(tr_listener_add_method(listener, "/tryst.v1.Monitor/GetStatus", get_status, NULL, monitor));
  return tr_listener_add_method(listener, TASK_STATUS_PATH, get_task_status, NULL, monitor);
}

void tr_monitor_stop(tr_monitor_t *monitor) {
  tr_cancel_fire(&monitor->stopping, tr_error(TR_UNAVAILABLE, "the server is stopping"));
  tr_lock(&monitor->mutex);
  while (monitor->request_count) tr_wait(&monitor->changed, &monitor->mutex);
  tr_unlock(&monitor->mutex);
}

void tr_monitor_destroy(tr_monitor_t *monitor) {
  if (!monitor) return;
  tr_cancel_deinit(&monitor->stopping);
  tr_free(monitor);
}
