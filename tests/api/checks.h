// What the tests of the library share.
#pragma once

#include "api/api.h"
#include "base/alloc.h"
#include "tests/support/process.h"

enum { TIMEOUT_MS = 60000 };

static inline tryst_array_t *array_of(tryst_dtype_t dtype, const char *literal) {
  tryst_array_t *array;
  assert_ok(tryst_array_parse(dtype, literal, &array));
  return array;
}

// Checks that the array prints as `literal`, and destroys it.
static inline void assert_array(tryst_array_t *array, const char *literal) {
  assert_non_null(array);
  TR_AUTO_FREE char *text = NULL;
  assert_ok(tryst_array_format(array, &text));
  assert_string_equal(text, literal);
  tryst_array_destroy(array);
}

static inline tryst_graph_t *new_graph(void) {
  tryst_graph_t *graph;
  assert_ok(tryst_graph_create(NULL, &graph));
  return graph;
}

#define ADD(graph, name, op, inputs, attrs) assert_ok(tryst_graph_add(graph, name, op, inputs, attrs, NULL))
#define L TRYST_LIST
