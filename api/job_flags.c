#include "api/job_flags.h"

#include "base/clock.h"
#include "services/jobs/loop.h"

const tr_flag_t tr_job_flags[] = {
    {"init", "NODE", "run once, in the order given", TR_FLAG_REPEATS},
    {"step", "NODE", "run together in each step", TR_FLAG_REPEATS},
    {"steps", "N|all", "number of steps, or all until the input ends; default: 1", 0},
    {"report", "NAME", "a scalar to show with the progress", TR_FLAG_REPEATS},
    {"fetch", "NAME[=FILE.npy]", "print or save after the last step", TR_FLAG_REPEATS},
    {"export", "DIR", "write the trained SavedModel to this new folder", 0},
    {"timeout", "DURATION", "limit on the whole run, such as 30s", 0},
    {0},
};

static tr_status_t read_names(const tr_arguments_t *arguments, const char *flag, tr_arena_t *arena, char ***out_names,
                              size_t *out_count) {
  tryst_list_t names;
  TR_TRY(tr_flag_list(arguments, flag, arena, &names));
  *out_names = (char **)names;
  *out_count = tr_list_length(names);
  return TR_OK;
}

tr_status_t tr_job_spec_from_flags(const tr_arguments_t *arguments, tr_arena_t *arena, Tryst__V1__JobSpec *out_spec) {
  *out_spec = (Tryst__V1__JobSpec)TRYST__V1__JOB_SPEC__INIT;
  TR_TRY(read_names(arguments, "init", arena, &out_spec->init, &out_spec->n_init));
  TR_TRY(read_names(arguments, "step", arena, &out_spec->step, &out_spec->n_step));
  TR_TRY(read_names(arguments, "report", arena, &out_spec->report, &out_spec->n_report));
  TR_TRY(read_names(arguments, "fetch", arena, &out_spec->fetch, &out_spec->n_fetch));
  const char *steps = tr_flag(arguments, "steps");
  if (steps && strcmp(steps, "all") == 0) {
    out_spec->steps = TR_ALL_STEPS;
  } else {
    TR_TRY(tr_flag_integer(arguments, "steps", 0, INT64_MAX, &out_spec->steps));
  }
  const char *export_folder = tr_flag(arguments, "export");
  TR_REQUIRE(!export_folder || *export_folder, "--export: the folder is missing");
  if (export_folder) out_spec->export_folder = (char *)export_folder;
  int64_t timeout = 0;
  TR_TRY(tr_flag_duration(arguments, "timeout", &timeout));
  out_spec->timeout_seconds = (double)timeout / TR_SECOND;
  return tr_job_spec_complete_steps(out_spec, steps != NULL, TR_NAME_FLAGS);
}

void tr_job_spec_set_fetches(Tryst__V1__JobSpec *spec, tryst_list_t names) {
  spec->fetch = (char **)names;
  spec->n_fetch = tr_list_length(names);
}

void tr_job_spec_default_to_outputs(Tryst__V1__JobSpec *spec, const tryst_graph_t *graph) {
  if (!tr_job_spec_has_work(spec)) tr_job_spec_set_fetches(spec, tryst_graph_outputs(graph));
}
