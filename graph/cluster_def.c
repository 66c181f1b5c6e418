#include "graph/cluster_def.h"

#include "proto/message.h"

tr_status_t tr_cluster_def_write(const Tensorflow__ClusterDef *def, tr_cluster_writer_t *writer) {
  for (size_t i = 0; def && i < def->n_job; i++) {
    const Tensorflow__JobDef *job = def->job[i];
    for (size_t j = 0; j < job->n_tasks; j++)
      TR_TRY(tr_cluster_writer_add(writer, job->name, job->tasks[j]->key, job->tasks[j]->value));
  }
  TR_REQUIRE(writer->spec.size, "the cluster has no tasks");
  return TR_OK;
}

Tensorflow__ClusterDef *tr_cluster_to_def(const tr_cluster_t *cluster, tr_arena_t *arena) {
  Tensorflow__ClusterDef *def = tr_message_new(&tensorflow__cluster_def__descriptor, arena);
  def->job = TR_ARENA_NEW(arena, Tensorflow__JobDef *, cluster->tasks.count);
  Tensorflow__JobDef__TasksEntry **entries =
      TR_ARENA_NEW(arena, Tensorflow__JobDef__TasksEntry *, cluster->tasks.count);
  Tensorflow__JobDef *job = NULL;
  for (int32_t i = 0; i < cluster->tasks.count; i++) {
    const tr_task_t *task = &cluster->tasks.items[i];
    if (!job || strcmp(job->name, task->job) != 0) {
      job = def->job[def->n_job++] = tr_message_new(&tensorflow__job_def__descriptor, arena);
      job->name = (char *)task->job;
      job->tasks = &entries[i];
    }
    entries[i] = tr_message_new(&tensorflow__job_def__tasks_entry__descriptor, arena);
    entries[i]->key = task->index;
    entries[i]->value = (char *)task->address;
    job->n_tasks++;
  }
  return def;
}

int32_t tr_cluster_find_name(const tr_cluster_t *cluster, tr_str_t name) {
  for (int32_t position = 0; position < cluster->tasks.count; position++) {
    tr_str_t rest = name;
    if (tr_str_consume(&rest, cluster->tasks.items[position].name) && (!rest.size || *rest.data == '/'))
      return position;
  }
  return -1;
}
