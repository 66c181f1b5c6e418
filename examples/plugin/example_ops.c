// Three custom ops: Scale and Shout compute at once, and Delay finishes on a thread of its own.
//
//   cc -shared -fPIC -Iinclude examples/plugin/example_ops.c -o example_ops.so
#include <ctype.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>
#include <time.h>
#include <tryst/plugin.h>

#define TRY(expression)                  \
  do {                                   \
    tryst_status_t tried = (expression); \
    if (tried) return tried;             \
  } while (0)

static tryst_status_t create_scale(const tryst_host_t *host, const tryst_node_t *node, void *state) {
  return host->attr_float(node, "factor", state);
}

static tryst_status_t scale(const tryst_host_t *host, tryst_call_t *call, void *state) {
  tryst_tensor_t x;
  tryst_tensor_t y;
  TRY(host->input(call, 0, &x));
  TRY(host->output(call, 0, x.rank, x.dims, &y));
  for (int64_t i = 0; i < x.count; i++) ((float *)y.data)[i] = ((const float *)x.data)[i] * *(const float *)state;
  return NULL;
}

static tryst_status_t shout(const tryst_host_t *host, tryst_call_t *call, void *state) {
  (void)state;
  tryst_tensor_t text;
  tryst_tensor_t loud;
  TRY(host->input(call, 0, &text));
  TRY(host->output(call, 0, text.rank, text.dims, &loud));
  for (int64_t i = 0; i < text.count; i++) {
    tryst_bytes_t bytes;
    TRY(host->input_string(call, 0, i, &bytes));
    char *upper = malloc(bytes.size + 1);
    if (!upper) return host->error(TRYST_RESOURCE_EXHAUSTED, "no memory to shout");
    for (size_t j = 0; j < bytes.size; j++) upper[j] = (char)toupper((unsigned char)bytes.data[j]);
    tryst_status_t status = host->set_output_string(call, 0, i, (tryst_bytes_t){upper, bytes.size});
    free(upper);
    TRY(status);
  }
  return NULL;
}

typedef struct {
  const tryst_host_t *host;
  tryst_call_t *call;
  int64_t milliseconds;
  sem_t interrupted;
} delay_t;

static tryst_status_t create_delay(const tryst_host_t *host, const tryst_node_t *node, void *state) {
  int64_t *milliseconds = state;
  TRY(host->attr_int(node, "milliseconds", milliseconds));
  return *milliseconds < 0 ? host->error(TRYST_INVALID_ARGUMENT, "milliseconds must not be negative") : NULL;
}

static void interrupt(void *delay) { sem_post(&((delay_t *)delay)->interrupted); }

static tryst_status_t wait_and_copy(delay_t *delay) {
  struct timespec until;
  clock_gettime(CLOCK_REALTIME, &until);
  long nanos = until.tv_nsec + delay->milliseconds % 1000 * 1000000;
  until = (struct timespec){until.tv_sec + delay->milliseconds / 1000 + nanos / 1000000000, nanos % 1000000000};
  if (delay->host->watch(delay->call, interrupt, delay)) sem_timedwait(&delay->interrupted, &until);
  TRY(delay->host->cancellation(delay->call));
  return scale(delay->host, delay->call, &(float){1});
}

static void *run_delay(void *argument) {
  delay_t *delay = argument;
  delay->host->done(delay->call, wait_and_copy(delay));  // After this, `interrupt` cannot run.
  sem_destroy(&delay->interrupted);
  free(delay);
  return NULL;
}

static void start_delay(const tryst_host_t *host, tryst_call_t *call, void *state) {
  delay_t *delay = malloc(sizeof *delay);
  pthread_t thread;
  if (delay) *delay = (delay_t){.host = host, .call = call, .milliseconds = *(const int64_t *)state};
  if (delay && sem_init(&delay->interrupted, 0, 0) == 0 && pthread_create(&thread, NULL, run_delay, delay) == 0) {
    pthread_detach(thread);
    return;
  }
  free(delay);
  host->done(call, host->error(TRYST_RESOURCE_EXHAUSTED, "cannot start a thread"));
}

static const tryst_kernel_t kernels[] = {
    {"Scale(x: float) -> (y: float); factor: float = 2", sizeof(float), create_scale, .compute = scale},
    {"Shout(text: string) -> (loud: string)", .compute = shout},
    {"stateful Delay(x: float) -> (y: float); milliseconds: int", sizeof(int64_t), create_delay, .start = start_delay},
    {0},
};

const tryst_plugin_t tryst_plugin = {TRYST_PLUGIN_VERSION, kernels};
