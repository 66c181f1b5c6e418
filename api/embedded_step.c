#include "api/embedded_step.h"

#include <fenv.h>

#include "api/array.h"
#include "base/alloc.h"
#include "base/streams.h"
#include "rpc/grpc/interrupt.h"
#include "tensor/proto.h"

// From OpenMP, whose header comes with each compiler separately.
int omp_get_max_threads(void);
void omp_set_num_threads(int count);

typedef struct {
  tr_run_call_t call;
  tr_cancel_t cancel;
  tryst_array_t **fetches;

  tr_mutex_t mutex;  // Guards `is_done`. `status` and `fetches` are written before that is set.
  tr_condition_t ended;
  bool is_done;
  tr_status_t status;
} run_t;

static void on_done(tr_run_call_t *call, tr_status_t status, const tr_step_results_t *results) {
  run_t *run = TR_CONTAINER_OF(call, run_t, call);
  for (int32_t i = 0; !status && i < call->fetch_count; i++)
    status = tr_array_of_tensor(&results->fetches[i], &run->fetches[i]);
  run->status = status;
  tr_lock(&run->mutex);
  run->is_done = true;
  tr_signal(&run->ended);
  tr_unlock(&run->mutex);
}

// ---- Borrowing the program's thread ----

static bool has_stack_for_kernels(void) {
  enum { MIN_STACK_SIZE = 2 << 20 };
  static _Thread_local size_t stack_size;
  pthread_attr_t attributes;
  if (!stack_size && pthread_getattr_np(pthread_self(), &attributes) == 0) {
    pthread_attr_getstacksize(&attributes, &stack_size);
    pthread_attr_destroy(&attributes);
  }
  return stack_size >= MIN_STACK_SIZE;
}

// The thread acts as a network thread does: it runs cheap nodes for a moment, and leaves the rest to the streams. So it
// soon gets to its wait, which can be interrupted. Afterwards it has the program's settings again.
static void start_here(tr_master_t *master, const tryst_step_t *step, tr_run_call_t *call) {
  TR_USE_PLAIN_LOCALE;
  femode_t modes;
  fegetmode(&modes);
  int thread_count = omp_get_max_threads();
  fesetmode(FE_DFL_MODE);  // The program may trap on floating-point exceptions.
  tr_thread_prepare_for_kernels();
  tr_thread_set_kind(TR_THREAD_NETWORK);
  tr_master_run_callable(master, step->session->handle, step->handle, call);
  tr_run_deferred();
  tr_thread_set_kind(TR_THREAD_OTHER);
  omp_set_num_threads(thread_count);
  fesetmode(&modes);
}

// ---- Waiting for the results ----

static void wait_for(run_t *run) {
  tr_lock(&run->mutex);
  while (!run->is_done) {
    tr_wait_until(&run->ended, &run->mutex, tr_interrupt_check_time());
    if (run->is_done) break;
    tr_unlock(&run->mutex);
    if (tr_is_interrupted()) tr_cancel_fire(&run->cancel, tr_error(TR_CANCELLED, TR_INTERRUPTED_MESSAGE));
    tr_lock(&run->mutex);
  }
  tr_unlock(&run->mutex);
}

// The program may write to a fetch and keep it for long, so it must share nothing with a variable, a constant or a
// feed. Resources and variants point into their task, and are encoded and read again as they would be in an RPC.
static tr_status_t detach(tr_tensor_t *fetch) {
  if (fetch->dtype != TR_RESOURCE && fetch->dtype != TR_VARIANT) return tr_tensor_make_writable(NULL, fetch);
  TR_AUTO_ARENA arena = {0};
  TR_AUTO_TENSOR bound;
  tr_tensor_move(fetch, &bound);
  Tensorflow__TensorProto *proto;
  TR_TRY(tr_tensor_to_proto(&bound, &arena, &proto));
  return tr_tensor_from_proto(NULL, proto, fetch);
}

tr_status_t tr_embedded_step_run(const tryst_step_t *step, tryst_array_t *const *feeds, int64_t deadline,
                                 tryst_array_t **out_fetches) {
  TR_AUTO_FREE tr_feed_t *shared = tr_alloc_array(step->feed_count, sizeof *shared);
  if (!shared) return tr_out_of_memory();
  for (size_t i = 0; i < step->feed_count; i++) {
    shared[i].index = (int32_t)i;
    tr_tensor_share(&feeds[i]->tensor, &shared[i].value);
  }
  run_t run = {.call = {.feeds = shared,
                        .feed_count = (int32_t)step->feed_count,
                        .fetch_count = (int32_t)step->fetch_count,
                        .cancel = &run.cancel,
                        .deadline = deadline,
                        .done = on_done},
               .fetches = out_fetches};
  tr_master_t *master = tr_server_master(step->session->client->embedded.servers[0]);
  if (tr_thread_kind() == TR_THREAD_OTHER && has_stack_for_kernels()) {
    start_here(master, step, &run.call);
  } else {
    tr_master_run_callable(master, step->session->handle, step->handle, &run.call);
    tr_hand_over_deferred();
  }
  wait_for(&run);
  tr_cancel_deinit(&run.cancel);
  for (size_t i = 0; i < step->feed_count; i++) tr_tensor_release(&shared[i].value);
  for (size_t i = 0; !run.status && i < step->fetch_count; i++) run.status = detach(&out_fetches[i]->tensor);
  if (run.status) tr_arrays_clear(out_fetches, step->fetch_count);
  return tr_status_make_printable(run.status);
}
