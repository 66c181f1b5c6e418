// Fuzzes a service through a series of calls that belong together. An input replaces the request of one call, and its
// variant chooses the call. So the input meets the state that earlier calls have set up, and later calls use what it
// has made.
#pragma once

#include "tests/fuzz/target.h"

// One call of a series, which ends with a zeroed call. Request fields named `step_id` and `context_id` get new numbers
// for each input.
typedef struct {
  const char *path;
  const ProtobufCMessageDescriptor *type;
  const char *text;   // The request in text format.
  const char *graph;  // Optional: text for test_graph_def. It goes in the first GraphDef field that the request has.
  const char *gives;  // Optional: the field of later requests that gets the handle in this response's first field.
  bool may_fail;      // The call may fail even with its unchanged request.
} fuzz_call_t;

const fuzz_call_t *fuzz_scenario_call(const fuzz_call_t *calls, uint8_t variant);

// Makes all the calls, and returns the first failure.
tr_status_t fuzz_scenario_run(const fuzz_call_t *calls, tr_str_t input);

void fuzz_scenario_seed(const fuzz_call_t *calls, fuzz_seeds_t *seeds);

// Adds a seed for the call at position `number`, with `graph` in place of the call's own graph.
void fuzz_scenario_seed_graph(const fuzz_call_t *calls, int number, const char *graph, fuzz_seeds_t *seeds);
