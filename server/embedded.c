#include "server/embedded.h"

#include <stdio.h>

#include "base/buf.h"
#include "base/locale.h"
#include "graph/cluster.h"

typedef struct {
  tr_str_t name;  // Empty for the devices that name no job.
  int task_count;
} job_t;

typedef struct {
  job_t items[TR_MAX_EMBEDDED_TASKS + 1];
  int count;
} jobs_t;

static job_t *find_job(jobs_t *jobs, tr_str_t name) {
  for (int i = 0; i < jobs->count; i++) {
    if (tr_str_equal(jobs->items[i].name, name)) return &jobs->items[i];
  }
  return NULL;
}

static tr_status_t too_many_tasks(void) {
  return tr_invalid("the graph names more than the %d tasks that one process supplies", TR_MAX_EMBEDDED_TASKS);
}

static tr_status_t add_task(tr_str_t job_name, int32_t index, jobs_t *jobs) {
  job_t *job = find_job(jobs, job_name);
  if (index >= TR_MAX_EMBEDDED_TASKS || (!job && jobs->count > TR_MAX_EMBEDDED_TASKS)) return too_many_tasks();
  if (!job) {
    job = &jobs->items[jobs->count++];
    *job = (job_t){job_name, 1};
  }
  job->task_count = TR_MAX(job->task_count, index + 1);
  return TR_OK;
}

static tr_status_t add_jobs(Tensorflow__NodeDef *const *nodes, size_t count, jobs_t *jobs) {
  for (size_t i = 0; i < count; i++) {
    tr_device_spec_t spec;
    tr_status_t status = tr_device_spec_parse(nodes[i]->device, &spec);
    TR_TRY(tr_status_annotate(status ? status : add_task(spec.job, spec.task, jobs), "node '%s'", nodes[i]->name));
  }
  return TR_OK;
}

static tr_status_t add_named_tasks(const char *const *tasks, jobs_t *jobs) {
  for (; tasks && *tasks; tasks++) {
    tr_str_t rest = tr_str(*tasks);
    tr_str_t job = tr_str_split(&rest, ':');
    int32_t index;
    TR_REQUIRE(job.size && tr_str_to_index(rest, &index), "task '%s' is not written as JOB:INDEX", *tasks);
    TR_TRY(add_task(job, index, jobs));
  }
  return TR_OK;
}

// Task 0 of the first job is the master. That job also gets the nodes whose device names no job.
static tr_status_t list_jobs(const Tensorflow__GraphDef *graph, const char *const *tasks, jobs_t *out_jobs) {
  *out_jobs = (jobs_t){.items = {{.task_count = 1}}, .count = 1};
  TR_TRY(add_named_tasks(tasks, out_jobs));
  if (graph) TR_TRY(add_jobs(graph->node, graph->n_node, out_jobs));
  for (size_t i = 0; graph && graph->library && i < graph->library->n_function; i++) {
    const Tensorflow__FunctionDef *function = graph->library->function[i];
    TR_TRY(add_jobs(function->node_def, function->n_node_def, out_jobs));
  }
  job_t *first = &out_jobs->items[0];
  first->name = tr_str("localhost");
  if (out_jobs->count == 1) return TR_OK;
  job_t *chosen = find_job(out_jobs, tr_str("worker"));
  if (!chosen) chosen = &out_jobs->items[1];
  *first = (job_t){chosen->name, TR_MAX(first->task_count, chosen->task_count)};
  *chosen = out_jobs->items[--out_jobs->count];
  return TR_OK;
}

static tr_status_t create_servers(const jobs_t *jobs, const tr_server_options_t *options, tr_embedded_t *embedded,
                                  tr_buf_t *out_spec) {
  for (int i = 0; i < jobs->count; i++) {
    tr_buf_printf(out_spec, "%s%.*s=", i ? ";" : "", TR_STR_ARGS(jobs->items[i].name));
    for (int task = 0; task < jobs->items[i].task_count; task++) {
      if (embedded->count == TR_MAX_EMBEDDED_TASKS) return too_many_tasks();
      int position = embedded->count;
      char *address = embedded->addresses[position];
      TR_TRY(tr_server_create(options, &embedded->servers[position]));
      snprintf(address, sizeof *embedded->addresses, TR_EMBEDDED_HOST ":%d", ++embedded->count);
      embedded->list[position] = tr_server_as_local(embedded->servers[position], address);
      tr_buf_printf(out_spec, "%s%s", task ? "," : "", address);
    }
  }
  return tr_buf_status(out_spec);
}

tr_status_t tr_embedded_start(const Tensorflow__GraphDef *graph, const char *const *tasks, tr_server_options_t options,
                              tr_embedded_t *embedded) {
  TR_USE_PLAIN_LOCALE;
  jobs_t jobs;
  TR_TRY(list_jobs(graph, tasks, &jobs));
  options.listen = NULL;
  options.local_servers = embedded->list;
  TR_AUTO_BUF spec = {0};
  TR_TRY(create_servers(&jobs, &options, embedded, &spec));
  tr_server_t **server = embedded->servers;
  for (int i = 0; i < jobs.count; i++) {
    for (int task = 0; task < jobs.items[i].task_count; task++) {
      TR_AUTO_BUF name = {0};
      tr_buf_printf(&name, "%.*s:%d", TR_STR_ARGS(jobs.items[i].name), task);
      TR_TRY(tr_buf_status(&name));
      TR_TRY(tr_server_start(*server++, spec.data, name.data));
    }
  }
  return TR_OK;
}

void tr_embedded_stop(tr_embedded_t *embedded) {
  for (int i = 0; i < embedded->count; i++) tr_server_stop(embedded->servers[i]);
  for (int i = 0; i < embedded->count; i++) tr_server_destroy(embedded->servers[i]);
  embedded->count = 0;
}
