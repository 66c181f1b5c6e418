// What a user may expect of any command.
#pragma once

#include <string.h>

#include "tests/support/process.h"

#define COUNTER "tests/cli/counter.pbtxt"

static inline void assert_prints(test_outcome_t outcome, const char *output) {
  if (outcome.status) fail_msg("status %d: %s", outcome.status, outcome.errors);
  assert_string_equal(outcome.output, output);
}

// A mistake gives status 1 and one line that names the culprit.
static inline void assert_mistake(test_outcome_t outcome, const char *culprit) {
  const char *line_end = strchr(outcome.errors, '\n');
  if (outcome.status != 1 || !strstr(outcome.errors, culprit) || !line_end || line_end[1] || outcome.output[0]) {
    fail_msg("wanted one line with '%s', got status %d and: %s", culprit, outcome.status, outcome.errors);
  }
}

// Needs two ps and two workers behind `target`.
static inline void assert_counts_on(const char *target) {
  assert_prints(test_run("run", COUNTER, "--target", target, "--feed", "amount=3", "--init", "init", "--step", "step",
                         "--steps", "7", "--fetch", "read"),
                "read = 42\n");
}
