// The parts of the command whose results cannot be seen from outside, or depend on the time.
#include <pty.h>
#include <string.h>
#include <unistd.h>

#include "api/progress.h"
#include "base/clock.h"
#include "cli/serve.h"
#include "tests/support/support.h"

static tr_status_t options_from(const char *flag, tr_server_options_t *out_options) {
  TR_CLEANUP(tr_arguments_deinit) tr_arguments_t arguments = {0};
  TR_TRY(tr_arguments_parse(&tr_local_command, 2, (char *[]){"local", (char *)flag, NULL}, &arguments));
  return tr_server_options_from_flags(&arguments, out_options);
}

static tr_server_options_t options(const char *flag) {
  tr_server_options_t result = {0};
  assert_ok(options_from(flag, &result));
  return result;
}

static void flags_become_server_options(TR_UNUSED void **state) {
  assert_int_equal(options("--streams=3").device.stream_count, 3);
  assert_int_equal(options("--cost-batch=7").schedule.batch_nodes, 7);
  assert_string_equal(options("--max-isa=avx2").device.max_isa, "avx2");
  assert_string_equal(options("--listen=grpc://[::1]:7").listen, "[::1]:7");
  assert_int_not_equal(options("--executor=inline").schedule.policy, options("--executor=normal").schedule.policy);
  assert_int_equal(options("--memory-limit=1000").device.memory_limit, 1000);
  assert_int_equal(options("--memory-limit=512m").device.memory_limit, 512 << 20);
  assert_int_equal(options("--memory-limit=1.5 GiB").device.memory_limit, 3 << 29);
  assert_int_equal(options("--cost-quota=2.5us").schedule.quota_nanos, 2500);
  assert_true(options("--no-polling").never_polls);
  assert_int_equal(options("--cost-quota=2m").schedule.quota_nanos, 120 * TR_SECOND);
  static const char *const mistakes[] = {"--memory-limit=0",  "--memory-limit=G", "--memory-limit=1e30",
                                         "--cost-quota=-1ms", "--cost-quota=nan", "--streams=99999999999999999999"};
  for (size_t i = 0; i < TR_COUNT_OF(mistakes); i++) {
    assert_fails(options_from(mistakes[i], &(tr_server_options_t){0}), TR_INVALID_ARGUMENT,
                 strchr(mistakes[i], '=') + 1);
  }
}

static void run_steps(FILE *stream, int64_t count, int64_t step_nanos) {
  tr_progress_t progress = tr_progress_start(stream, count, 0);
  for (int64_t done = 1; done <= count; done++) {
    if (tr_progress_is_due(&progress, done, done * step_nanos))
      tr_progress_show(&progress, done, done * step_nanos, "x 1");
  }
  tr_progress_finish(&progress);
  fclose(stream);
}

static void progress_in_a_log_is_sparse(TR_UNUSED void **state) {
  char text[256] = "";
  run_steps(fmemopen(text, sizeof text, "w"), 1000, TR_MILLISECOND);
  assert_string_equal(text, "");
  run_steps(fmemopen(text, sizeof text, "w"), 5000, TR_MILLISECOND);
  assert_string_equal(text,
                      "step 2000/5000  1000/s  0:03 left  x 1\n"
                      "step 4000/5000  1000/s  0:01 left  x 1\n"
                      "step 5000/5000  1000/s  0:05 in all  x 1\n");
}

static void progress_on_a_terminal_is_a_bar_that_fits(TR_UNUSED void **state) {
  int screen;
  int terminal;
  assert_int_equal(openpty(&screen, &terminal, NULL, NULL, &(struct winsize){.ws_col = 40}), 0);
  run_steps(fdopen(terminal, "w"), 2, TR_SECOND);
  char text[256] = "";
  FILE *reader = fdopen(screen, "r");
  assert_non_null(fgets(text, sizeof text, reader));
  fclose(reader);
  assert_string_equal(text,
                      "\r[##########..........] step 1/2  1.00/s\033[K"
                      "\r[####################] step 2/2  1.00/s\033[K\r\n");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      leak_checked_test(flags_become_server_options),
      cmocka_unit_test(progress_in_a_log_is_sparse),
      cmocka_unit_test(progress_on_a_terminal_is_a_bar_that_fits),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
