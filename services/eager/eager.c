#include "base/alloc.h"
#include "base/random.h"
#include "services/eager/context.h"

tr_status_t tr_eager_create(const tr_eager_options_t *options, tr_listener_t *listener, tr_eager_t **out_eager) {
  tr_eager_t *eager = *out_eager = TR_NEW(tr_eager_t);
  if (!eager) return tr_out_of_memory();
  eager->options = *options;
  eager->limits = tr_master_limits(options->master);
  eager->service = (tr_service_t){.owner = eager,
                                  .blocking_streams = options->device->env->blocking_streams,
                                  .max_request_size = eager->limits.max_request_size};
  eager->next_id = tr_random_id();
  TR_TRY(tr_eager_add_unary_methods(eager, listener));
  return tr_eager_add_streaming_method(eager, listener);
}

void tr_eager_report(tr_eager_t *eager, tr_report_t *report) {
  size_t handle_count = 0;
  size_t function_count = 0;
  tr_lock(&eager->mutex);
  size_t context_count = eager->contexts.count;
  for (tr_entry_t *entry = NULL; (entry = tr_table_next(&eager->contexts, entry));) {
    tr_eager_context_t *context = TR_CONTAINER_OF(entry, tr_eager_context_t, entry);
    handle_count += tr_handles_count(context->handles);
    function_count += tr_definitions_count(&context->definitions);
  }
  tr_unlock(&eager->mutex);
  tr_report_gauge(report, (tr_metric_t){.name = "tryst_eager_contexts", .help = "Open eager contexts."},
                  (double)context_count);
  tr_report_gauge(report, (tr_metric_t){.name = "tryst_eager_handles", .help = "Tensors that eager contexts keep."},
                  (double)handle_count);
  tr_report_gauge(report,
                  (tr_metric_t){.name = "tryst_eager_functions", .help = "Functions registered in eager contexts."},
                  (double)function_count);
  tr_report_outcomes(
      report, (tr_metric_t){.name = "tryst_eager_ops_total", .help = "Eager ops and function calls that have ended."},
      &eager->operations);
  tr_report_counter(report,
                    (tr_metric_t){.name = "tryst_eager_compilations_total",
                                  .help = "Eager ops and functions that were not in the cache."},
                    tr_counted(&eager->compilations));
  tr_report_counter(report,
                    (tr_metric_t){.name = "tryst_eager_expired_contexts_total",
                                  .help = "Eager contexts that were dropped because their client fell silent."},
                    tr_counted(&eager->expiries));
}

void tr_eager_stop(tr_eager_t *eager) {
  tr_lock(&eager->mutex);
  eager->is_stopping = true;
  tr_unlock(&eager->mutex);
  tr_eager_contexts_close_all(eager, tr_error(TR_UNAVAILABLE, "%s is stopping", eager->options.task->name));
}

void tr_eager_drain(tr_eager_t *eager) {
  tr_lock(&eager->mutex);
  while (eager->live_count) tr_wait(&eager->all_gone, &eager->mutex);
  tr_unlock(&eager->mutex);
}

void tr_eager_destroy(tr_eager_t *eager) {
  if (!eager) return;
  tr_table_deinit(&eager->contexts);
  tr_free(eager);
}
