#include <jansson.h>
#include <stdlib.h>

#include "cli/schedulers.h"

// An evaluator that is not in the cluster listens on Kubeflow's port. Its client runs on the same machine.
#define LONE_EVALUATOR_ADDRESS "localhost:2222"

typedef struct {
  const char *job;  // NULL if there is none.
  int32_t index;
} own_task_t;

static void release_json(json_t **json) { json_decref(*json); }

static bool is_absent(const json_t *value) { return !value || json_is_null(value); }

static tr_status_t read_own_task(const json_t *task, own_task_t *out_task) {
  if (is_absent(task)) return TR_OK;
  out_task->job = json_string_value(json_object_get(task, "type"));
  TR_REQUIRE(out_task->job, "\"task\" needs a string as its \"type\"");
  const json_t *index = json_object_get(task, "index");
  json_int_t number = json_integer_value(index);
  out_task->index = (int32_t)number;
  TR_REQUIRE(json_is_string(index) ? tr_str_to_index(tr_str(json_string_value(index)), &out_task->index)
                                   : json_is_integer(index) && number >= 0 && number <= INT32_MAX,
             "\"task\" needs a whole number from 0 as its \"index\"");
  return TR_OK;
}

static tr_status_t add_task(tr_cluster_writer_t *writer, const char *job, int32_t index, const json_t *address) {
  TR_REQUIRE(json_is_string(address), "the address of task %s:%d is not a string", job, index);
  return tr_cluster_writer_add(writer, job, index, json_string_value(address));
}

static tr_status_t add_job(tr_cluster_writer_t *writer, const char *job, json_t *tasks, int32_t first_index) {
  TR_REQUIRE(is_absent(tasks) || json_is_array(tasks) || json_is_object(tasks),
             "job '%s' is neither a list of addresses nor a map from indexes to addresses", job);
  for (size_t i = 0; i < json_array_size(tasks); i++) {
    TR_TRY(add_task(writer, job, first_index + (int32_t)i, json_array_get(tasks, i)));
  }
  for (void *entry = json_object_iter(tasks); entry; entry = json_object_iter_next(tasks, entry)) {
    int32_t index;
    const char *key = json_object_iter_key(entry);
    TR_REQUIRE(tr_str_to_index(tr_str(key), &index), "job '%s' has '%s' for a task's index", job, key);
    TR_TRY(add_task(writer, job, index, json_object_iter_value(entry)));
  }
  return TR_OK;
}

tr_status_t tr_tf_config_read(const char *json, bool wants_task, tr_assignment_t *assignment) {
  tr_str_t text = tr_str(json);
  tr_str_consume(&text, "\xef\xbb\xbf");  // A byte-order mark, from the file behind a ConfigMap.
  json_error_t error;
  TR_CLEANUP(release_json) json_t *config = json_loads(text.data, JSON_REJECT_DUPLICATES, &error);
  TR_REQUIRE(config, "line %d, column %d: %s", error.line, error.column, error.text);
  json_t *sparse = json_object_get(config, "sparseCluster");  // Some of Kubeflow's operators call it that.
  json_t *jobs = sparse ? sparse : json_object_get(config, "cluster");
  TR_REQUIRE(json_is_object(jobs), "it has no \"cluster\" that maps jobs to addresses");

  own_task_t own = {0};
  if (wants_task) TR_TRY(read_own_task(json_object_get(config, "task"), &own));
  if (own.job) tr_buf_printf(&assignment->task, "%s:%d", own.job, own.index);
  TR_TRY(tr_buf_status(&assignment->task));
  const char *environment = json_string_value(json_object_get(config, "environment"));
  assignment->is_replica =
      own.job && ((environment && strcmp(environment, "cloud") == 0) || getenv("KUBERNETES_SERVICE_HOST"));
  assignment->is_standalone = own.job && strcmp(own.job, "evaluator") == 0 && is_absent(json_object_get(jobs, own.job));
  if (assignment->is_standalone) {
    return tr_cluster_writer_add(&assignment->cluster, own.job, own.index, LONE_EVALUATOR_ADDRESS);
  }

  bool is_sparse = sparse || json_is_object(json_object_get(jobs, "worker"));  // As with enableDynamicWorker.
  for (void *entry = json_object_iter(jobs); entry; entry = json_object_iter_next(jobs, entry)) {
    const char *job = json_object_iter_key(entry);
    json_t *tasks = json_object_iter_value(entry);
    // In a sparse cluster, a ps gets a list with only its own address, whatever its index.
    bool is_own_list = is_sparse && own.job && strcmp(job, own.job) == 0 && json_array_size(tasks) == 1;
    TR_TRY(add_job(&assignment->cluster, job, tasks, is_own_list ? own.index : 0));
  }
  return TR_OK;
}
