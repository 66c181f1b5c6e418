#include "cli/job.h"

#include "base/clock.h"
#include "cli/ops.h"
#include "client/feed.h"
#include "client/files.h"

const tr_flag_t tr_job_flags[] = {
    {"target", "HOST:PORT", "a master or task; default: tasks inside this process", 0},
    {"feed", "NAME=VALUE", "a FILE.npy, or a literal: 0.1, [[1,2],[3,4]]", TR_FLAG_REPEATS},
    {"init", "NODE", "run once, in the order given", TR_FLAG_REPEATS},
    {"step", "NODE", "run together in each step", TR_FLAG_REPEATS},
    {"steps", "N", "number of steps; default: 1", 0},
    {"report", "NAME", "a scalar to show with the progress", TR_FLAG_REPEATS},
    {"fetch", "NAME[=FILE.npy]", "print or save after the last step", TR_FLAG_REPEATS},
    {"timeout", "DURATION", "limit on the whole run, such as 30s", 0},
    {0},
};

// Lists what a flag was given. With `out_values`, each is split at its first '=', and a value is NULL if it has none.
static tr_status_t list_flag(const tr_arguments_t *arguments, const char *flag, tr_arena_t *arena,
                             tr_client_names_t *out_names, const char ***out_values) {
  const char **names = TR_ARENA_NEW(arena, const char *, arguments->given_count + 1);
  const char **values = TR_ARENA_NEW(arena, const char *, arguments->given_count + 1);
  if (!names || !values) return tr_out_of_memory();
  int count = 0;
  for (const char *text; (text = tr_flag_at(arguments, flag, count)); count++) {
    const char *equals = out_values ? strchr(text, '=') : NULL;
    TR_REQUIRE(equals != text, "--%s %s: the name is missing", flag, text);
    names[count] = equals ? tr_arena_strdup(arena, (tr_str_t){text, (size_t)(equals - text)}) : text;
    values[count] = equals ? equals + 1 : NULL;
    if (!names[count]) return tr_out_of_memory();
  }
  *out_names = (tr_client_names_t){names, (size_t)count};
  if (out_values) *out_values = values;
  return TR_OK;
}

static tr_status_t load_feeds(const tr_arguments_t *arguments, tr_job_t *job) {
  const char **values = NULL;
  TR_TRY(list_flag(arguments, "feed", &job->arena, &job->feeds, &values));
  if (!job->feeds.count) return TR_OK;
  job->feed_values = TR_ARENA_NEW(&job->arena, tr_tensor_t, job->feeds.count);
  if (!job->feed_values) return tr_out_of_memory();
  TR_CLEANUP(tr_ops_deinit) tr_ops_t ops = {0};
  TR_TRY(tr_ops_add_all(&ops));
  for (size_t i = 0; i < job->feeds.count; i++) {
    const char *name = job->feeds.items[i];
    TR_REQUIRE(values[i], "--feed %s: expected NAME=FILE.npy or NAME=LITERAL", name);
    TR_TRY(
        tr_status_annotate(tr_feed_load(&ops, job->graph, name, values[i], &job->feed_values[i]), "--feed %s", name));
  }
  return TR_OK;
}

// A result that could not be saved would be lost only after all the steps had run.
static tr_status_t check_fetch_paths(const tr_job_t *job) {
  for (size_t i = 0; i < job->fetches.count; i++) {
    const char *name = job->fetches.items[i];
    const char *path = job->fetch_paths[i];
    if (!path) continue;
    TR_REQUIRE(path[0], "--fetch %s=: the file is missing", name);
    TR_TRY(tr_status_annotate(tr_check_writable(path), "--fetch %s", name));
    for (size_t j = 0; j < i; j++) {
      TR_REQUIRE(!job->fetch_paths[j] || strcmp(job->fetch_paths[j], path) != 0, "--fetch: %s is given twice", path);
    }
  }
  return TR_OK;
}

tr_status_t tr_job_from_flags(const tr_arguments_t *arguments, tr_job_t *out_job) {
  *out_job = (tr_job_t){.step_count = 1, .timeout = TR_NEVER};
  tr_arena_t *arena = &out_job->arena;
  TR_TRY(list_flag(arguments, "init", arena, &out_job->init_nodes, NULL));
  TR_TRY(list_flag(arguments, "step", arena, &out_job->step_nodes, NULL));
  TR_TRY(list_flag(arguments, "report", arena, &out_job->reports, NULL));
  TR_TRY(list_flag(arguments, "fetch", arena, &out_job->fetches, &out_job->fetch_paths));
  TR_TRY(tr_flag_integer(arguments, "steps", 0, INT64_MAX, &out_job->step_count));
  TR_TRY(tr_flag_duration(arguments, "timeout", &out_job->timeout));
  if (!out_job->step_nodes.count) {
    TR_REQUIRE(!tr_flag(arguments, "steps"), "--steps needs a --step NODE to run");
    TR_REQUIRE(!out_job->reports.count, "--report needs a --step NODE to run");
  }
  TR_TRY(check_fetch_paths(out_job));
  TR_TRY(tr_load_graph(arguments->operand, arena, &out_job->graph));
  TR_TRY(load_feeds(arguments, out_job));
  TR_REQUIRE(out_job->init_nodes.count || out_job->step_nodes.count || out_job->fetches.count,
             "nothing to run in %s: give --init, --step or --fetch", arguments->operand);
  return TR_OK;
}

void tr_job_deinit(tr_job_t *job) {
  for (size_t i = 0; job->feed_values && i < job->feeds.count; i++) tr_tensor_release(&job->feed_values[i]);
  tr_arena_deinit(&job->arena);
}
