// The init-step-fetch loop, as a state machine over a job's spec. It says what comes next, counts what is done, checks
// the reported values, and names the phase in an error. It runs nothing itself, and it neither allocates nor blocks.
//
// It has two drivers. `tryst run` (cli/run.c) waits for each run of a client's session, and a job's attempt
// (services/jobs/attempt.c) goes on in callbacks. A driver first prepares all of the spec's subgraphs. It then does
// what `phase` says and calls tr_job_loop_advance, until the phase is TR_PHASE_DONE.
#pragma once

#include "graph/passes/prune.h"
#include "proto/jobs.pb-c.h"
#include "services/jobs/job.h"
#include "tensor/tensor.h"

// A loop goes through these in order, except that steps and saves alternate. It skips those that its spec does not
// ask for.
typedef enum {
  TR_PHASE_INIT,     // Run one init node.
  TR_PHASE_RESTORE,  // Restore the latest checkpoint, if there is one, and call tr_job_loop_resume_from.
  TR_PHASE_STEP,     // Run one step, and pass its fetches to tr_job_loop_read_report.
  TR_PHASE_SAVE,     // Save the checkpoint of step `steps_done`.
  TR_PHASE_EXPORT,   // Export the model.
  TR_PHASE_FETCH,    // Compute the results.
  TR_PHASE_DONE,
} tr_job_phase_t;

// Whether an error names the spec's fields ("report") or the flags that set them ("--report").
typedef enum { TR_NAME_FIELDS, TR_NAME_FLAGS } tr_job_naming_t;

// Refuses a report or a nonzero number of steps in a spec that has no step nodes. If the user has not given a number,
// this sets the default. The loop takes `steps` literally, so with zero it runs no step.
tr_status_t tr_job_spec_complete_steps(Tryst__V1__JobSpec *spec, bool is_count_given, tr_job_naming_t naming);

// What one run of the loop computes. Every run also gets all of the job's feeds.
typedef struct {
  tr_job_phase_t phase;  // TR_PHASE_INIT, TR_PHASE_STEP or TR_PHASE_FETCH.
  const char *field;     // The name of the spec's field for that phase: "init", "step" or "fetch".
  tr_names_t fetches;    // The reports of a step, or the results. The names are borrowed from the spec.
  tr_names_t targets;
} tr_job_subgraph_t;

// A spec has one subgraph for each init node, one for the step if it has step nodes, and one for the fetch if it has
// fetches. They are numbered in that order.
size_t tr_job_subgraph_count(const Tryst__V1__JobSpec *spec);
tr_job_subgraph_t tr_job_subgraph(const Tryst__V1__JobSpec *spec, size_t number);

static inline bool tr_job_spec_has_work(const Tryst__V1__JobSpec *spec) {
  return tr_job_subgraph_count(spec) || *spec->export_folder;
}

// A driver reads the fields, and changes them only through the functions of this header. Not thread-safe.
typedef struct {
  const Tryst__V1__JobSpec *spec;
  tr_job_naming_t naming;
  tr_job_phase_t phase;
  size_t inits_done;
  int64_t steps_done;   // This includes the steps of a restored checkpoint.
  int64_t steps_saved;  // The step of the latest checkpoint, or zero.
  int64_t step_count;   // The spec's number of steps. TR_ALL_STEPS stays until the input has ended.
} tr_job_loop_t;

// The spec outlives the loop. If it asks for checkpoints, their interval must be positive.
tr_job_loop_t tr_job_loop_start(const Tryst__V1__JobSpec *spec, tr_job_naming_t naming);

// Returns the number of the subgraph to run now. The phase must be TR_PHASE_INIT, TR_PHASE_STEP or TR_PHASE_FETCH.
size_t tr_job_loop_subgraph(const tr_job_loop_t *loop);

// Says, during TR_PHASE_RESTORE, that the checkpoint was saved after `step` steps.
void tr_job_loop_resume_from(tr_job_loop_t *loop, int64_t step);

// Reads what a step has fetched for the report with this index. Fails unless `value` is one real number.
tr_status_t tr_job_loop_read_report(const tr_job_loop_t *loop, size_t index, const tr_tensor_t *value,
                                    double *out_value);

// Counts the present phase as done, and chooses the next.
void tr_job_loop_advance(tr_job_loop_t *loop);

// Says that the present phase has failed. If that is the end of the input for which the steps were to run, this frees
// `status`, counts the step as not done, chooses the next phase and returns true.
bool tr_job_loop_end_input(tr_job_loop_t *loop, tr_status_t status);

// Consumes `status`, and puts the present phase before its message, as in "step 4: ...". OK passes through. A failure
// in TR_PHASE_DONE, while the results are handed over, is named as one of the fetch.
tr_status_t tr_job_loop_annotate(const tr_job_loop_t *loop, tr_status_t status);
