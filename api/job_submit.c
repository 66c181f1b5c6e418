// Turns a graph, its feeds and options into a job's spec.
#include <errno.h>
#include <limits.h>
#include <unistd.h>

#include "api/array.h"
#include "api/graph.h"
#include "api/job.h"
#include "tensor/proto.h"

static const tr_flag_t run_flags[] = {
    {"init", "NODE", "", TR_FLAG_REPEATS},
    {"step", "NODE", "", TR_FLAG_REPEATS},
    {"steps", "N", "", 0},
    {"report", "NAME", "", TR_FLAG_REPEATS},
    {"fetch", "NAME", "", TR_FLAG_REPEATS},
    {"timeout", "DURATION", "", 0},
    {0},
};

const tr_flag_t tr_submit_flags[] = {
    {"name", "TEXT", "what to call the job in lists", 0},
    {"request-id", "TEXT", "submissions with the same id make one job", 0},
    {"checkpoint", "DIR", "save variables in this folder of the master; resume from it", 0},
    {"checkpoint-every", "N", "steps between checkpoints; default: 1000", 0},
    {"checkpoint-keep", "N", "checkpoints to keep; default: 3", 0},
    {"resume", NULL, "go on from the folder's checkpoint even if another job made it", 0},
    {"retries", "N", "restarts without a new checkpoint; default: 5", 0},
    {0},
};

typedef struct {
  const tryst_graph_t *graph;
  tryst_list_t feeds;
  tryst_array_t *const *values;
  tr_arguments_t arguments;
  tr_arena_t arena;
  Tryst__V1__JobSpec spec;
} draft_t;

static void deinit_draft(draft_t *draft) {
  tr_arguments_deinit(&draft->arguments);
  tr_arena_deinit(&draft->arena);
}

static tr_status_t add_feeds(draft_t *draft) {
  draft->spec.n_feed = tr_list_length(draft->feeds);
  draft->spec.feed = TR_ARENA_NEW(&draft->arena, Tryst__V1__Feed *, draft->spec.n_feed);
  for (size_t i = 0; i < draft->spec.n_feed; i++) {
    Tryst__V1__Feed *feed = draft->spec.feed[i] = tr_message_new(&tryst__v1__feed__descriptor, &draft->arena);
    const char *tensor;
    TR_TRY(tr_status_annotate(tr_graph_resolve_input(draft->graph, draft->feeds[i], &tensor), "--feed %s",
                              draft->feeds[i]));
    feed->name = (char *)tensor;
    feed->value_case = TRYST__V1__FEED__VALUE_TENSOR;
    TR_TRY(tr_tensor_to_proto(&draft->values[i]->tensor, &draft->arena, &feed->tensor));
  }
  return TR_OK;
}

// `nodes` has room for them.
static tr_status_t append_targets(draft_t *draft, const char *flag, char **nodes, size_t *count) {
  const char *name;
  for (int i = 0; (name = tr_flag_at(&draft->arguments, flag, i)); i++) {
    const char *node;
    TR_TRY(tr_status_annotate(tr_graph_resolve_output(draft->graph, name, &node), "--%s %s", flag, name));
    nodes[(*count)++] = (char *)node;
  }
  return TR_OK;
}

// What a saved model needs comes first.
static tr_status_t add_targets(draft_t *draft) {
  Tryst__V1__JobSpec *spec = &draft->spec;
  spec->init =
      TR_ARENA_NEW(&draft->arena, char *, draft->graph->model.setup_nodes.count + draft->arguments.given_count);
  spec->step = TR_ARENA_NEW(&draft->arena, char *, draft->arguments.given_count);
  for (int i = 0; i < draft->graph->model.setup_nodes.count; i++)
    spec->init[spec->n_init++] = (char *)draft->graph->model.setup_nodes.items[i];
  TR_TRY(append_targets(draft, "init", spec->init, &spec->n_init));
  return append_targets(draft, "step", spec->step, &spec->n_step);
}

static tr_status_t list_flag(draft_t *draft, const char *flag, char ***out_names, size_t *out_count) {
  tryst_list_t names;
  TR_TRY(tr_flag_list(&draft->arguments, flag, &draft->arena, &names));
  *out_names = (char **)names;
  *out_count = tr_list_length(names);
  return TR_OK;
}

static tr_status_t name_outputs(draft_t *draft, const char *flag, char *const *names, size_t count) {
  for (size_t i = 0; i < count; i++) {
    const char *tensor;
    TR_TRY(tr_status_annotate(tr_graph_resolve_output(draft->graph, names[i], &tensor), "--%s %s", flag, names[i]));
    if (strcmp(tensor, names[i]) == 0) continue;
    Tryst__V1__JobSpec__OutputEntry *entry =
        tr_message_new(&tryst__v1__job_spec__output_entry__descriptor, &draft->arena);
    entry->key = names[i];
    entry->value = (char *)tensor;
    draft->spec.output[draft->spec.n_output++] = entry;
  }
  return TR_OK;
}

static tr_status_t add_steps_and_outputs(draft_t *draft) {
  Tryst__V1__JobSpec *spec = &draft->spec;
  TR_TRY(list_flag(draft, "report", &spec->report, &spec->n_report));
  TR_TRY(list_flag(draft, "fetch", &spec->fetch, &spec->n_fetch));
  if (!spec->n_step && !spec->n_fetch && !tr_flag(&draft->arguments, "init")) {
    spec->fetch = (char **)tryst_graph_outputs(draft->graph);
    spec->n_fetch = tr_list_length(tryst_graph_outputs(draft->graph));
  }
  TR_TRY(tr_flag_integer(&draft->arguments, "steps", 0, INT64_MAX, &spec->steps));
  if (tr_flag(&draft->arguments, "steps") && !spec->steps) spec->n_step = spec->n_report = 0;
  spec->output = TR_ARENA_NEW(&draft->arena, Tryst__V1__JobSpec__OutputEntry *, spec->n_report + spec->n_fetch);
  TR_TRY(name_outputs(draft, "report", spec->report, spec->n_report));
  return name_outputs(draft, "fetch", spec->fetch, spec->n_fetch);
}

static tr_status_t add_checkpointing(draft_t *draft) {
  const tr_arguments_t *arguments = &draft->arguments;
  const char *folder = tr_flag(arguments, "checkpoint");
  TR_REQUIRE(folder || !(tr_flag(arguments, "checkpoint-every") || tr_flag(arguments, "checkpoint-keep") ||
                         tr_flag(arguments, "resume")),
             "--checkpoint-every, --checkpoint-keep and --resume need --checkpoint DIR");
  if (!folder) return TR_OK;
  TR_REQUIRE(*folder, "--checkpoint: the folder is missing");
  Tryst__V1__Checkpointing *checkpoint = tr_message_new(&tryst__v1__checkpointing__descriptor, &draft->arena);
  draft->spec.checkpoint = checkpoint;
  char here[PATH_MAX];
  bool is_relative = *folder != '/' && !strstr(folder, "://");
  if (is_relative && !getcwd(here, sizeof here)) return tr_system_error(errno, "--checkpoint %s", folder);
  checkpoint->folder = is_relative ? tr_arena_printf(&draft->arena, "%s/%s", here, folder) : (char *)folder;
  checkpoint->resume = tr_flag(arguments, "resume") != NULL;
  int64_t keep = 0;
  TR_TRY(tr_flag_integer(arguments, "checkpoint-keep", 1, INT32_MAX, &keep));
  checkpoint->keep = (int32_t)keep;
  return tr_flag_integer(arguments, "checkpoint-every", 1, INT64_MAX, &checkpoint->every);
}

static tr_status_t fill_in_spec(void *context) {
  draft_t *draft = context;
  const tr_arguments_t *arguments = &draft->arguments;
  Tryst__V1__JobSpec *spec = &draft->spec;
  spec->graph_form_case = TRYST__V1__JOB_SPEC__GRAPH_FORM_GRAPH;
  spec->graph = draft->graph->model.def;
  if (tr_flag(arguments, "name")) spec->name = (char *)tr_flag(arguments, "name");
  int64_t timeout = 0;
  TR_TRY(tr_flag_duration(arguments, "timeout", &timeout));
  if (tr_flag(arguments, "timeout")) spec->timeout_seconds = (double)TR_MAX(timeout, 1) / TR_SECOND;
  int64_t retries = 0;
  TR_TRY(tr_flag_integer(arguments, "retries", 0, INT32_MAX, &retries));
  if (tr_flag(arguments, "retries")) spec->retry_limit_case = TRYST__V1__JOB_SPEC__RETRY_LIMIT_RETRIES;
  spec->retries = (int32_t)retries;
  TR_TRY(add_feeds(draft));
  TR_TRY(add_targets(draft));
  TR_TRY(add_steps_and_outputs(draft));
  return add_checkpointing(draft);
}

tryst_status_t tryst_job_submit(tryst_client_t *client, const tryst_graph_t *graph, tryst_list_t feeds,
                                tryst_array_t *const *values, tryst_list_t options, int64_t timeout_ms,
                                tryst_job_t **out_job) {
  *out_job = NULL;
  int64_t deadline = tr_deadline_of_timeout(timeout_ms);
  TR_CLEANUP(deinit_draft) draft_t draft = {graph, feeds, values, .spec = TRYST__V1__JOB_SPEC__INIT};
  TR_TRY(tr_arguments_from_options(TR_FLAG_TABLES(run_flags, tr_submit_flags), options, &draft.arguments));
  TR_TRY(tr_arena_guard(&draft.arena, fill_in_spec, &draft));
  Tryst__V1__SubmitJobRequest request = TRYST__V1__SUBMIT_JOB_REQUEST__INIT;
  request.spec = &draft.spec;
  if (tr_flag(&draft.arguments, "request-id")) request.request_id = (char *)tr_flag(&draft.arguments, "request-id");
  return tr_job_call(client->channel, TR_JOBS_METHOD("Submit"), &request, deadline, out_job);
}
