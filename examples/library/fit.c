// Builds a graph that fits y = w * x by gradient descent, with w on a parameter server, and trains it.
//
//   cc fit.c $(pkg-config --cflags --libs tryst) -o fit
//   ./fit                 # on tasks inside this process
//   ./fit 127.0.0.1:2222  # on a cluster
#include <stdio.h>
#include <stdlib.h>
#include <tryst/tryst.h>

enum { STEPS = 100, TIMEOUT_MS = 60000 };

static void check(tryst_status_t status) {
  if (!status) return;
  fprintf(stderr, "fit: %s\n", tryst_status_message(status));
  exit(EXIT_FAILURE);
}

static tryst_graph_t *build_graph(void) {
  tryst_graph_t *graph;
  check(tryst_graph_create(NULL, &graph));
  tryst_list_t column = TRYST_LIST("dtype=float", "shape=[?, 1]");
  check(tryst_graph_add(graph, "x", "Placeholder", NULL, column, NULL));
  check(tryst_graph_add(graph, "y", "Placeholder", NULL, column, NULL));
  check(tryst_graph_add(graph, "w", "VariableV2", NULL, TRYST_LIST("dtype=float", "shape=[1, 1]"), "/job:ps"));
  check(tryst_graph_add(graph, "zero", "Const", NULL, TRYST_LIST("dtype=float", "value=[[0]]"), NULL));
  check(tryst_graph_add(graph, "init", "Assign", TRYST_LIST("w", "zero"), NULL, NULL));

  check(tryst_graph_add(graph, "guess", "MatMul", TRYST_LIST("x", "w"), NULL, "/job:worker"));
  check(tryst_graph_add(graph, "error", "Sub", TRYST_LIST("guess", "y"), NULL, "/job:worker"));
  check(tryst_graph_add(graph, "slope", "MatMul", TRYST_LIST("x", "error"), TRYST_LIST("transpose_a=true"), NULL));
  check(tryst_graph_add(graph, "rate", "Const", NULL, TRYST_LIST("dtype=float", "value=0.01"), NULL));
  check(tryst_graph_add(graph, "train", "ApplyGradientDescent", TRYST_LIST("w", "rate", "slope"), NULL, NULL));
  return graph;
}

static float fit(tryst_session_t *session) {
  tryst_step_t *init;
  check(tryst_step_prepare(session, NULL, NULL, TRYST_LIST("init"), NULL, TIMEOUT_MS, &init));
  check(tryst_step_run(init, NULL, TIMEOUT_MS, NULL));
  tryst_step_destroy(init);

  const int64_t dims[] = {4, 1};
  tryst_array_t *feeds[2];
  check(tryst_array_create(TRYST_DTYPE_FLOAT, 2, dims, (float[]){1, 2, 3, 4}, &feeds[0]));
  check(tryst_array_create(TRYST_DTYPE_FLOAT, 2, dims, (float[]){3, 6, 9, 12}, &feeds[1]));
  tryst_step_t *train;
  check(tryst_step_prepare(session, TRYST_LIST("x", "y"), TRYST_LIST("train"), NULL, NULL, TIMEOUT_MS, &train));
  float w = 0;
  for (int i = 0; i < STEPS; i++) {
    tryst_array_t *fetched;
    check(tryst_step_run(train, feeds, TIMEOUT_MS, &fetched));
    w = *(float *)tryst_array_elements(fetched);
    tryst_array_destroy(fetched);
  }
  tryst_step_destroy(train);
  tryst_array_destroy(feeds[0]);
  tryst_array_destroy(feeds[1]);
  return w;
}

int main(int argc, char **argv) {
  tryst_graph_t *graph = build_graph();
  tryst_client_t *client;
  check(argc > 1 ? tryst_connect(argv[1], NULL, &client) : tryst_embed(graph, NULL, &client));
  tryst_session_t *session;
  check(tryst_session_open(client, graph, TRYST_LIST("isolate"), TIMEOUT_MS, &session));
  printf("w = %.3f\n", fit(session));
  tryst_session_destroy(session);
  tryst_client_destroy(client);
  tryst_graph_destroy(graph);
  return EXIT_SUCCESS;
}
