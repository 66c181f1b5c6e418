// Fuzzes a service through a series of calls that belong together. An input takes the place of one call's request, and
// its variant says which. So it meets what the calls before it have set up, and those after it use what it has made.
#pragma once

#include "tests/fuzz/target.h"

// A series ends with a zeroed one. The fields `step_id` and `context_id` get numbers that are new for each input.
typedef struct {
  const char *path;
  const ProtobufCMessageDescriptor *type;
  const char *text;   // The request.
  const char *graph;  // Optional: text for test_graph_def. It goes in the first GraphDef field that the request has.
  const char *gives;  // Optional: the later requests' field for the handle that is the response's first field.
  bool may_fail;      // Even as it is.
} fuzz_call_t;

const fuzz_call_t *fuzz_scenario_call(const fuzz_call_t *calls, uint8_t variant);

// Gives the first failure, after it has made all the calls.
tr_status_t fuzz_scenario_run(const fuzz_call_t *calls, tr_str_t input);

void fuzz_scenario_seed(const fuzz_call_t *calls, fuzz_seeds_t *seeds);

// Adds a seed for the call with that number, with another graph.
void fuzz_scenario_seed_graph(const fuzz_call_t *calls, int number, const char *graph, fuzz_seeds_t *seeds);
