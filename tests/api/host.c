// A program with a malloc, signals and a locale of its own, all of which the shared library must leave as they are.
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <assert.h>
#include <locale.h>
#include <malloc.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tryst/tryst.h>

static void check(tryst_status_t status) {
  if (!status) return;
  fprintf(stderr, "%s\n", tryst_status_message(status));
  abort();
}

static void assert_signals_are_untouched(const struct sigaction *former) {
  sigset_t blocked;
  pthread_sigmask(SIG_SETMASK, NULL, &blocked);
  for (int number = 1; number <= SIGSYS; number++) {
    struct sigaction action;
    sigaction(number, NULL, &action);
    assert(action.sa_handler == former[number].sa_handler && !sigismember(&blocked, number));
  }
}

// glibc counts only the blocks of its own malloc.
static void assert_arrays_come_from_the_programs_malloc(void) {
  enum { SIZE = 10000 };
  size_t before = mallinfo2().uordblks;
  tryst_array_t *array;
  check(tryst_array_create(TRYST_DTYPE_UINT8, 1, (int64_t[]){SIZE}, NULL, &array));
  assert(mallinfo2().uordblks >= before + SIZE);
  tryst_array_destroy(array);
}

static void assert_prints(tryst_array_t *array, const char *expected) {
  char *text;
  check(tryst_array_format(array, &text));
  assert(strcmp(text, expected) == 0);
  tryst_free(text);
  tryst_array_destroy(array);
}

int main(void) {
  struct sigaction former[SIGSYS + 1];
  for (int number = 1; number <= SIGSYS; number++) sigaction(number, NULL, &former[number]);
  sigset_t none;
  sigemptyset(&none);
  pthread_sigmask(SIG_SETMASK, &none, NULL);
  const char *locale = setlocale(LC_ALL, "de_DE");
  assert(locale && *localeconv()->decimal_point == ',');
  assert_arrays_come_from_the_programs_malloc();

  tryst_graph_t *graph;
  check(tryst_graph_create(NULL, &graph));
  check(tryst_graph_add(graph, "x", "Const", NULL, TRYST_LIST("dtype=float", "value=-2.5"), NULL));
  check(tryst_graph_add(graph, "y", "LeakyRelu", TRYST_LIST("x"), NULL, NULL));  // Its default slope is 0.2.
  check(tryst_graph_add(graph, "text", "AsString", TRYST_LIST("y"), TRYST_LIST("precision=2"), NULL));
  tryst_client_t *client;
  tryst_session_t *session;
  tryst_step_t *step;
  tryst_array_t *fetches[2];
  check(tryst_embed(graph, TRYST_LIST("memory-limit=1.5G"), &client));
  check(tryst_session_open(client, graph, NULL, TRYST_FOREVER, &session));
  check(tryst_step_prepare(session, NULL, TRYST_LIST("y", "text"), NULL, NULL, TRYST_FOREVER, &step));
  check(tryst_step_run(step, NULL, TRYST_FOREVER, fetches));
  assert_prints(fetches[0], "-0.5");
  assert_prints(fetches[1], "\"-0.50\"");

  assert_signals_are_untouched(former);
  assert(*localeconv()->decimal_point == ',');
  volatile float denormal = 1e-40F;
  assert(denormal * 2 > 0);
  return EXIT_SUCCESS;  // With the tasks still running, as programs do.
}
