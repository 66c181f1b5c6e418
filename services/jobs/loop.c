#include "services/jobs/loop.h"

#include <inttypes.h>

#include "tensor/elements.h"

static const char *dashes(tr_job_naming_t naming) { return naming == TR_NAME_FLAGS ? "--" : ""; }

tr_status_t tr_job_spec_complete_steps(Tryst__V1__JobSpec *spec, bool is_count_given, tr_job_naming_t naming) {
  TR_REQUIRE(spec->n_step || !(spec->steps || spec->n_report), "%s%s needs a %s to run", dashes(naming),
             spec->steps ? "steps" : "report", naming == TR_NAME_FLAGS ? "--step NODE" : "step");
  if (!is_count_given) spec->steps = spec->n_step ? 1 : 0;
  return TR_OK;
}

size_t tr_job_subgraph_count(const Tryst__V1__JobSpec *spec) {
  return spec->n_init + (spec->n_step > 0) + (spec->n_fetch > 0);
}

static tr_names_t names_of(char *const *names, size_t count) {
  return (tr_names_t){(const char *const *)names, (int32_t)count};
}

tr_job_subgraph_t tr_job_subgraph(const Tryst__V1__JobSpec *spec, size_t number) {
  if (number < spec->n_init)
    return (tr_job_subgraph_t){TR_PHASE_INIT, "init", .targets = names_of(&spec->init[number], 1)};
  if (number == spec->n_init && spec->n_step) {
    return (tr_job_subgraph_t){TR_PHASE_STEP, "step", names_of(spec->report, spec->n_report),
                               names_of(spec->step, spec->n_step)};
  }
  return (tr_job_subgraph_t){TR_PHASE_FETCH, "fetch", .fetches = names_of(spec->fetch, spec->n_fetch)};
}

static tr_job_phase_t fetch_or_later(const tr_job_loop_t *loop) {
  return loop->spec->n_fetch ? TR_PHASE_FETCH : TR_PHASE_DONE;
}

// The export comes before the fetch, which may change variables, so that it has the values of the last checkpoint.
static tr_job_phase_t step_or_later(const tr_job_loop_t *loop) {
  if (loop->step_count == TR_ALL_STEPS || loop->steps_done < loop->step_count) return TR_PHASE_STEP;
  return *loop->spec->export_folder ? TR_PHASE_EXPORT : fetch_or_later(loop);
}

// The init nodes also run before a restore, because a checkpoint holds neither datasets nor constant tables.
static tr_job_phase_t init_or_later(const tr_job_loop_t *loop) {
  if (loop->inits_done < loop->spec->n_init) return TR_PHASE_INIT;
  return loop->spec->checkpoint ? TR_PHASE_RESTORE : step_or_later(loop);
}

static tr_job_phase_t save_or_later(const tr_job_loop_t *loop) {
  const Tryst__V1__Checkpointing *checkpoint = loop->spec->checkpoint;
  bool is_due = checkpoint && loop->steps_done > loop->steps_saved &&
                (loop->steps_done % checkpoint->every == 0 || loop->steps_done == loop->step_count);
  return is_due ? TR_PHASE_SAVE : step_or_later(loop);
}

tr_job_loop_t tr_job_loop_start(const Tryst__V1__JobSpec *spec, tr_job_naming_t naming) {
  tr_job_loop_t loop = {.spec = spec, .naming = naming, .step_count = spec->steps};
  loop.phase = init_or_later(&loop);
  return loop;
}

size_t tr_job_loop_subgraph(const tr_job_loop_t *loop) {
  return loop->phase == TR_PHASE_FETCH ? tr_job_subgraph_count(loop->spec) - 1 : loop->inits_done;
}

void tr_job_loop_resume_from(tr_job_loop_t *loop, int64_t step) { loop->steps_done = loop->steps_saved = step; }

tr_status_t tr_job_loop_read_report(const tr_job_loop_t *loop, size_t index, const tr_tensor_t *value,
                                    double *out_value) {
  TR_REQUIRE(value->count == 1 && tr_dtype_in(value->dtype, TR_REALS), "%sreport %s: %s%s is not one real number",
             dashes(loop->naming), loop->spec->report[index], tr_dtype_name(value->dtype), TR_TENSOR_SHAPE_TEXT(value));
  *out_value = tr_tensor_real(value, 0);
  return TR_OK;
}

void tr_job_loop_advance(tr_job_loop_t *loop) {
  switch (loop->phase) {
    case TR_PHASE_INIT:
      loop->inits_done++;
      loop->phase = init_or_later(loop);
      break;
    case TR_PHASE_STEP:
      loop->steps_done++;
      loop->phase = save_or_later(loop);
      break;
    case TR_PHASE_RESTORE:
    case TR_PHASE_SAVE:
      loop->steps_saved = loop->steps_done;
      loop->phase = step_or_later(loop);
      break;
    case TR_PHASE_EXPORT: loop->phase = fetch_or_later(loop); break;
    case TR_PHASE_FETCH:
    case TR_PHASE_DONE: loop->phase = TR_PHASE_DONE; break;
  }
}

// As in TensorFlow's training loops, OUT_OF_RANGE is how an iterator, a queue or a counter says that it has ended.
bool tr_job_loop_end_input(tr_job_loop_t *loop, tr_status_t status) {
  if (loop->phase != TR_PHASE_STEP || loop->step_count != TR_ALL_STEPS || tr_status_code(status) != TR_OUT_OF_RANGE)
    return false;
  tr_status_free(status);
  loop->step_count = loop->steps_done;
  loop->phase = save_or_later(loop);
  return true;
}

tr_status_t tr_job_loop_annotate(const tr_job_loop_t *loop, tr_status_t status) {
  if (!status) return TR_OK;
  switch (loop->phase) {
    case TR_PHASE_INIT:
      return tr_status_annotate(status, "%sinit %s", dashes(loop->naming), loop->spec->init[loop->inits_done]);
    case TR_PHASE_RESTORE: return tr_status_annotate(status, "restoring the checkpoint");
    case TR_PHASE_STEP:
      if (tr_status_code(status) == TR_OUT_OF_RANGE)
        status = tr_status_append(status, "; to stop where the input ends, give %s",
                                  loop->naming == TR_NAME_FLAGS ? "--steps all" : "--steps all (steps = -1)");
      return tr_status_annotate(status, "step %" PRId64, loop->steps_done + 1);
    case TR_PHASE_SAVE: return tr_status_annotate(status, "saving the checkpoint of step %" PRId64, loop->steps_done);
    case TR_PHASE_EXPORT: return tr_status_annotate(status, "%sexport", dashes(loop->naming));
    default: return tr_status_annotate(status, "%sfetch", dashes(loop->naming));
  }
}
