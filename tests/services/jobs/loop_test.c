#include "services/jobs/loop.h"

#include <inttypes.h>

#include "base/buf.h"
#include "proto/text_format.h"
#include "tensor/literal.h"
#include "tests/support/support.h"

static tr_arena_t arena;

static int free_specs(TR_UNUSED void **state) {
  tr_arena_deinit(&arena);
  return 0;
}

static Tryst__V1__JobSpec *spec_of(const char *text) {
  Tryst__V1__JobSpec *spec = NULL;
  assert_ok(tr_message_parse_text(&tryst__v1__job_spec__descriptor, tr_str(text), &arena, &spec));
  return spec;
}

static void append_names(tr_buf_t *log, const char *mark, tr_names_t names) {
  for (int32_t i = 0; i < names.count; i++) tr_buf_printf(log, "%s%s", mark, names.items[i]);
}

enum { NO_CHECKPOINT = -1, INPUT_SIZE = 4 };

// Drives the loop to its end. `expected` has a word for each phase: "restore", "save@STEP", or the subgraph's field
// followed by "^TARGET" and ">FETCH" for each of its names.
static void assert_does(const char *spec_text, int64_t checkpoint_step, const char *expected) {
  const Tryst__V1__JobSpec *spec = spec_of(spec_text);
  TR_AUTO_BUF log = {0};
  tr_job_loop_t loop = tr_job_loop_start(spec, TR_NAME_FIELDS);
  for (; loop.phase != TR_PHASE_DONE; tr_job_loop_advance(&loop)) {
    assert_true(log.size < 1000);
    if (spec->steps == TR_ALL_STEPS && loop.phase == TR_PHASE_STEP && loop.steps_done == INPUT_SIZE)
      assert_true(tr_job_loop_end_input(&loop, tr_error(TR_OUT_OF_RANGE, "End of sequence")));
    if (loop.phase == TR_PHASE_DONE) break;
    tr_buf_printf(&log, "%s", log.size ? " " : "");
    if (loop.phase == TR_PHASE_RESTORE) {
      tr_buf_printf(&log, "restore");
      if (checkpoint_step != NO_CHECKPOINT) tr_job_loop_resume_from(&loop, checkpoint_step);
    } else if (loop.phase == TR_PHASE_SAVE) {
      tr_buf_printf(&log, "save@%" PRId64, loop.steps_done);
    } else {
      assert_true(tr_job_loop_subgraph(&loop) < tr_job_subgraph_count(spec));
      tr_job_subgraph_t subgraph = tr_job_subgraph(spec, tr_job_loop_subgraph(&loop));
      assert_int_equal(subgraph.phase, loop.phase);
      tr_buf_printf(&log, "%s", subgraph.field);
      append_names(&log, "^", subgraph.targets);
      append_names(&log, ">", subgraph.fetches);
    }
  }
  assert_string_equal(tr_buf_str(&log).data, expected);
  assert_int_equal(loop.steps_done, spec->steps == TR_ALL_STEPS ? INPUT_SIZE : spec->steps);
}

static void inits_run_one_by_one_then_the_steps_then_the_fetch(TR_UNUSED void **state) {
  assert_does("init: ['a', 'b'] step: ['s', 't'] report: 'loss' steps: 2 fetch: ['x', 'y']", NO_CHECKPOINT,
              "init^a init^b step^s^t>loss step^s^t>loss fetch>x>y");
}

static void phases_that_the_spec_lacks_are_skipped(TR_UNUSED void **state) {
  assert_does("init: 'a'", NO_CHECKPOINT, "init^a");
  assert_does("fetch: 'x'", NO_CHECKPOINT, "fetch>x");
  assert_does("step: 's' steps: 1", NO_CHECKPOINT, "step^s");
  assert_does("init: 'a' fetch: 'x'", NO_CHECKPOINT, "init^a fetch>x");
}

static void a_step_that_runs_zero_times_is_still_a_subgraph(TR_UNUSED void **state) {
  assert_does("step: 's' steps: 0 fetch: 'x'", NO_CHECKPOINT, "fetch>x");
  assert_int_equal(tr_job_subgraph_count(spec_of("step: 's' steps: 0 fetch: 'x'")), 2);
}

static void the_end_of_the_input_is_saved_unless_its_step_has_a_checkpoint(TR_UNUSED void **state) {
  assert_does("step: 's' steps: -1 fetch: 'x' checkpoint { every: 3 }", NO_CHECKPOINT,
              "restore step^s step^s step^s save@3 step^s save@4 fetch>x");
  assert_does("step: 's' steps: -1 checkpoint { every: 2 }", 2, "restore step^s step^s save@4");
  assert_does("step: 's' steps: -1 fetch: 'x' checkpoint { every: 3 }", 4, "restore fetch>x");
}

static void a_save_follows_each_interval_and_the_last_step_once(TR_UNUSED void **state) {
  assert_does("step: 's' steps: 3 checkpoint { every: 2 }", NO_CHECKPOINT,
              "restore step^s step^s save@2 step^s save@3");
  assert_does("step: 's' steps: 2 fetch: 'x' checkpoint { every: 2 }", NO_CHECKPOINT,
              "restore step^s step^s save@2 fetch>x");
}

static void a_restore_follows_the_inits_and_skips_the_saved_steps(TR_UNUSED void **state) {
  const char *spec = "init: 'a' step: 's' steps: 5 fetch: 'x' checkpoint { every: 4 }";
  assert_does(spec, 3, "init^a restore step^s save@4 step^s save@5 fetch>x");
  assert_does(spec, 5, "init^a restore fetch>x");
}

static void assert_errors_start(tr_job_naming_t naming, const char *const *expected) {
  const char *spec = "init: ['a', 'b'] step: 's' steps: 8 fetch: 'x' checkpoint { every: 100 }";
  tr_job_loop_t loop = tr_job_loop_start(spec_of(spec), naming);
  for (; *expected; expected++, tr_job_loop_advance(&loop)) {
    if (loop.phase == TR_PHASE_RESTORE) tr_job_loop_resume_from(&loop, 6);
    assert_ok(tr_job_loop_annotate(&loop, TR_OK));
    tr_status_t status = tr_job_loop_annotate(&loop, tr_error(TR_ABORTED, "lost"));
    assert_string_equal(tr_status_message(status), tr_arena_printf(&arena, "%s: lost", *expected));
    assert_fails(status, TR_ABORTED, "lost");
  }
  assert_int_equal(loop.phase, TR_PHASE_DONE);
}

static void an_error_names_its_phase_and_step(TR_UNUSED void **state) {
  assert_errors_start(TR_NAME_FIELDS, (const char *[]){"init a", "init b", "restoring the checkpoint", "step 7",
                                                       "step 8", "saving the checkpoint of step 8", "fetch", NULL});
  assert_errors_start(TR_NAME_FLAGS, (const char *[]){"--init a", "--init b", "restoring the checkpoint", "step 7",
                                                      "step 8", "saving the checkpoint of step 8", "--fetch", NULL});
}

static tr_status_t read_report(tr_job_naming_t naming, const char *literal, tr_dtype_t dtype, double *out_value) {
  tr_job_loop_t loop = tr_job_loop_start(spec_of("step: 's' steps: 1 report: ['rate', 'loss']"), naming);
  TR_AUTO_TENSOR tensor = {0};
  assert_ok(tr_literal_parse(tr_str(literal), dtype, &tensor));
  return tr_job_loop_read_report(&loop, 1, &tensor, out_value);
}

static void a_report_must_be_one_real_number(TR_UNUSED void **state) {
  double value = 0;
  assert_ok(read_report(TR_NAME_FIELDS, "0.5", TR_FLOAT, &value));
  assert_true(value == 0.5);
  assert_ok(read_report(TR_NAME_FIELDS, "[[7]]", TR_INT64, &value));
  assert_true(value == 7);
  assert_fails(read_report(TR_NAME_FIELDS, "[1, 2]", TR_INT32, &value), TR_INVALID_ARGUMENT,
               "report loss: int32[2] is not one real number");
  assert_fails(read_report(TR_NAME_FLAGS, "\"a\"", TR_STRING, &value), TR_INVALID_ARGUMENT, "--report loss: string");
}

static int64_t completed_steps(const char *text, bool is_count_given) {
  Tryst__V1__JobSpec *spec = spec_of(text);
  assert_ok(tr_job_spec_complete_steps(spec, is_count_given, TR_NAME_FIELDS));
  return spec->steps;
}

static void steps_default_to_one_and_need_step_nodes(TR_UNUSED void **state) {
  assert_int_equal(completed_steps("step: 's'", false), 1);
  assert_int_equal(completed_steps("step: 's'", true), 0);
  assert_int_equal(completed_steps("step: 's' steps: 7", true), 7);
  assert_int_equal(completed_steps("fetch: 'x'", false), 0);
  assert_ok(tr_job_spec_complete_steps(spec_of("steps: 0"), true, TR_NAME_FLAGS));
  assert_fails(tr_job_spec_complete_steps(spec_of("steps: 3"), true, TR_NAME_FLAGS), TR_INVALID_ARGUMENT,
               "--steps needs a --step NODE to run");
  assert_fails(tr_job_spec_complete_steps(spec_of("report: 'loss'"), false, TR_NAME_FIELDS), TR_INVALID_ARGUMENT,
               "report needs a step to run");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(inits_run_one_by_one_then_the_steps_then_the_fetch),
      cmocka_unit_test(phases_that_the_spec_lacks_are_skipped),
      cmocka_unit_test(a_step_that_runs_zero_times_is_still_a_subgraph),
      cmocka_unit_test(the_end_of_the_input_is_saved_unless_its_step_has_a_checkpoint),
      cmocka_unit_test(a_save_follows_each_interval_and_the_last_step_once),
      cmocka_unit_test(a_restore_follows_the_inits_and_skips_the_saved_steps),
      cmocka_unit_test(an_error_names_its_phase_and_step),
      cmocka_unit_test(a_report_must_be_one_real_number),
      cmocka_unit_test(steps_default_to_one_and_need_step_nodes),
  };
  return cmocka_run_group_tests(tests, NULL, free_specs);
}
