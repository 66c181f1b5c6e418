// Turns a graph, its feeds and options into a job's spec.
#include <errno.h>
#include <limits.h>
#include <unistd.h>

#include "api/array.h"
#include "api/export.h"
#include "api/job.h"
#include "api/job_flags.h"
#include "api/upload.h"
#include "graph/passes/prune.h"
#include "tensor/proto.h"

const tr_flag_t tr_submit_flags[] = {
    {"name", "TEXT", "what to call the job in lists", 0},
    {"request-id", "TEXT", "submissions with the same id make one job", 0},
    {"checkpoint", "DIR", "save the job's state in this folder; resume from it", 0},
    {"checkpoint-every", "N", "steps between checkpoints; default: 1000", 0},
    {"checkpoint-keep", "N", "checkpoints to keep; default: 3", 0},
    {"shared-checkpoint", NULL, "all tasks see that folder, so each writes its own shard", 0},
    {"resume", NULL, "go on from a checkpoint that another job made, or that lacks state", 0},
    {"retries", "N", "restarts without a new checkpoint; default: 5", 0},
    {0},
};

typedef struct {
  const tryst_graph_t *graph;
  tryst_list_t feeds;
  tryst_array_t *const *values;
  const tr_arguments_t *arguments;
  tr_arena_t arena;
  Tryst__V1__JobSpec spec;
} builder_t;

static void deinit_builder(builder_t *builder) { tr_arena_deinit(&builder->arena); }

static tr_status_t add_feeds(builder_t *builder) {
  builder->spec.n_feed = tr_list_length(builder->feeds);
  builder->spec.feed = TR_ARENA_NEW(&builder->arena, Tryst__V1__Feed *, builder->spec.n_feed);
  for (size_t i = 0; i < builder->spec.n_feed; i++) {
    Tryst__V1__Feed *feed = builder->spec.feed[i] = tr_message_new(&tryst__v1__feed__descriptor, &builder->arena);
    const char *tensor;
    TR_TRY(tr_status_annotate(tr_graph_resolve_input(builder->graph, builder->feeds[i], &tensor), "--feed %s",
                              builder->feeds[i]));
    feed->name = (char *)tensor;
    feed->value_case = TRYST__V1__FEED__VALUE_TENSOR;
    TR_TRY(tr_tensor_to_proto(&builder->values[i]->tensor, &builder->arena, &feed->tensor));
  }
  return TR_OK;
}

// Replaces `names` with `first` followed by the nodes behind the names.
static tr_status_t resolve_targets(builder_t *builder, const char *flag, tr_names_t first, char ***names,
                                   size_t *count) {
  const char **nodes = TR_ARENA_NEW(&builder->arena, const char *, (size_t)first.count + *count);
  for (int32_t i = 0; i < first.count; i++) nodes[i] = first.items[i];
  for (size_t i = 0; i < *count; i++) {
    const char *name = (*names)[i];
    TR_TRY(tr_status_annotate(tr_graph_resolve_output(builder->graph, name, &nodes[(size_t)first.count + i]), "--%s %s",
                              flag, name));
  }
  *names = (char **)nodes;
  *count += (size_t)first.count;
  return TR_OK;
}

// The nodes that fill a saved model's tables run before the user's init nodes.
static tr_status_t add_targets(builder_t *builder) {
  Tryst__V1__JobSpec *spec = &builder->spec;
  tr_names_t setup = {builder->graph->model.setup_nodes.items, builder->graph->model.setup_nodes.count};
  TR_TRY(resolve_targets(builder, "init", setup, &spec->init, &spec->n_init));
  return resolve_targets(builder, "step", (tr_names_t){0}, &spec->step, &spec->n_step);
}

// Records in the spec's `output` map the tensors behind those names that are the signature's.
static tr_status_t name_outputs(builder_t *builder, const char *flag, char *const *names, size_t count) {
  for (size_t i = 0; i < count; i++) {
    const char *tensor;
    TR_TRY(tr_status_annotate(tr_graph_resolve_output(builder->graph, names[i], &tensor), "--%s %s", flag, names[i]));
    if (strcmp(tensor, names[i]) == 0) continue;
    Tryst__V1__JobSpec__OutputEntry *entry =
        tr_message_new(&tryst__v1__job_spec__output_entry__descriptor, &builder->arena);
    entry->key = names[i];
    entry->value = (char *)tensor;
    builder->spec.output[builder->spec.n_output++] = entry;
  }
  return TR_OK;
}

static tr_status_t add_outputs(builder_t *builder) {
  Tryst__V1__JobSpec *spec = &builder->spec;
  if (!spec->steps) spec->n_step = spec->n_report = 0;  // The master would take zero steps for the default of one.
  spec->output = TR_ARENA_NEW(&builder->arena, Tryst__V1__JobSpec__OutputEntry *, spec->n_report + spec->n_fetch);
  TR_TRY(name_outputs(builder, "report", spec->report, spec->n_report));
  return name_outputs(builder, "fetch", spec->fetch, spec->n_fetch);
}

// The master takes a relative path from the client's working folder.
static tr_status_t make_absolute(builder_t *builder, const char *flag, const char *path, char **out_path) {
  char here[PATH_MAX];
  bool is_relative = *path != '/' && !strstr(path, "://");
  if (is_relative && !getcwd(here, sizeof here)) return tr_system_error(errno, "--%s %s", flag, path);
  *out_path = is_relative ? tr_arena_printf(&builder->arena, "%s/%s", here, path) : (char *)path;
  return TR_OK;
}

static tr_status_t add_model(builder_t *builder) {
  const tr_model_t *model = &builder->graph->model;
  Tryst__V1__JobSpec *spec = &builder->spec;
  if (*spec->export_folder) {
    TR_TRY(tr_status_annotate(tr_graph_check_exportable(builder->graph), "--export"));
    TR_TRY(make_absolute(builder, "export", spec->export_folder, &spec->export_folder));
  } else if (!model->prefix) {
    return TR_OK;
  }
  spec->model = tr_message_new(&tryst__v1__model__descriptor, &builder->arena);
  spec->model->filename_tensor = (char *)model->saver.filename_tensor;
  spec->model->restore_op = (char *)model->saver.restore_op;
  spec->model->save_op = (char *)model->saver.save_op;
  spec->model->checkpoint = (char *)model->saver.checkpoint;
  if (model->has_shared_files && model->folder) spec->model->folder = (char *)model->folder;
  return TR_OK;
}

static tr_status_t add_checkpointing(builder_t *builder) {
  const tr_arguments_t *arguments = builder->arguments;
  const char *folder = tr_flag(arguments, "checkpoint");
  TR_REQUIRE(folder || !(tr_flag(arguments, "checkpoint-every") || tr_flag(arguments, "checkpoint-keep") ||
                         tr_flag(arguments, "shared-checkpoint") || tr_flag(arguments, "resume")),
             "--checkpoint-every, --checkpoint-keep, --shared-checkpoint and --resume need --checkpoint DIR");
  if (!folder) return TR_OK;
  TR_REQUIRE(*folder, "--checkpoint: the folder is missing");
  Tryst__V1__Checkpointing *checkpoint = tr_message_new(&tryst__v1__checkpointing__descriptor, &builder->arena);
  builder->spec.checkpoint = checkpoint;
  TR_TRY(make_absolute(builder, "checkpoint", folder, &checkpoint->folder));
  checkpoint->resume = tr_flag(arguments, "resume") != NULL;
  checkpoint->shared = tr_flag(arguments, "shared-checkpoint") != NULL;
  int64_t keep = 0;
  TR_TRY(tr_flag_integer(arguments, "checkpoint-keep", 1, INT32_MAX, &keep));
  checkpoint->keep = (int32_t)keep;
  return tr_flag_integer(arguments, "checkpoint-every", 1, INT64_MAX, &checkpoint->every);
}

static tr_status_t fill_in_spec(void *context) {
  builder_t *builder = context;
  const tr_arguments_t *arguments = builder->arguments;
  Tryst__V1__JobSpec *spec = &builder->spec;
  spec->graph_form_case = TRYST__V1__JOB_SPEC__GRAPH_FORM_GRAPH;
  spec->graph = builder->graph->model.def;
  if (tr_flag(arguments, "name")) spec->name = (char *)tr_flag(arguments, "name");
  int64_t retries = 0;
  TR_TRY(tr_flag_integer(arguments, "retries", 0, INT32_MAX, &retries));
  if (tr_flag(arguments, "retries")) spec->retry_limit_case = TRYST__V1__JOB_SPEC__RETRY_LIMIT_RETRIES;
  spec->retries = (int32_t)retries;
  TR_TRY(add_feeds(builder));
  TR_TRY(add_targets(builder));
  TR_TRY(add_outputs(builder));
  TR_TRY(add_model(builder));
  return add_checkpointing(builder);
}

static tr_status_t send_job(builder_t *builder, tr_upload_t *upload, int64_t deadline, tryst_job_t **out_job) {
  Tryst__V1__JobSpec *spec = &builder->spec;
  if (spec->model && !builder->graph->model.has_shared_files) {
    TR_TRY(tr_upload_model(upload, &builder->graph->model, *spec->export_folder, deadline));
    spec->model->upload_id = upload->id;
  }
  Tryst__V1__SubmitJobRequest request = TRYST__V1__SUBMIT_JOB_REQUEST__INIT;
  request.spec = spec;
  if (tr_flag(builder->arguments, "request-id")) request.request_id = (char *)tr_flag(builder->arguments, "request-id");
  return tr_job_call(upload->client->channel, TR_JOBS_METHOD("Submit"), &request, deadline, out_job);
}

tr_status_t tr_job_submit(tryst_client_t *client, const tryst_graph_t *graph, tryst_list_t feeds,
                          tryst_array_t *const *values, const Tryst__V1__JobSpec *spec, const tr_arguments_t *arguments,
                          int64_t timeout_ms, tryst_job_t **out_job) {
  int64_t deadline = tr_deadline_of_timeout(timeout_ms);
  TR_CLEANUP(deinit_builder) builder_t builder = {graph, feeds, values, arguments, .spec = *spec};
  TR_TRY(tr_arena_guard(&builder.arena, fill_in_spec, &builder));
  TR_CLEANUP(tr_upload_deinit) tr_upload_t upload = {.client = client};
  tr_status_t status = send_job(&builder, &upload, deadline, out_job);
  if (status) tr_upload_discard(&upload);
  return status;
}

tryst_status_t tryst_job_submit(tryst_client_t *client, const tryst_graph_t *graph, tryst_list_t feeds,
                                tryst_array_t *const *values, tryst_list_t options, int64_t timeout_ms,
                                tryst_job_t **out_job) {
  *out_job = NULL;
  TR_AUTO_ARGUMENTS arguments = {0};
  TR_TRY(tr_arguments_from_options(TR_FLAG_TABLES(tr_job_flags, tr_submit_flags), options, &arguments));
  TR_AUTO_ARENA arena = {0};
  Tryst__V1__JobSpec spec;
  TR_TRY(tr_job_spec_from_flags(&arguments, &arena, &spec));
  tr_job_spec_default_to_outputs(&spec, graph);
  return tr_blame_target(client, tr_job_submit(client, graph, feeds, values, &spec, &arguments, timeout_ms, out_job));
}
