#include "kernels/data/iterator.h"

#include "base/alloc.h"

// `head` has the fields that the new iterator gets from its parent.
static tr_status_t create(tr_iterator_t head, tr_dataset_t *dataset, tr_iterator_t **out_iterator) {
  const tr_dataset_kind_t *kind = dataset->spec->kind;
  TR_REQUIRE(head.depth <= TR_MAX_DATASET_DEPTH, "iterators are nested more than %d deep", TR_MAX_DATASET_DEPTH);
  tr_iterator_t *iterator = tr_alloc_array(1, TR_MAX(kind->iterator_size, sizeof *iterator));
  if (!iterator) return tr_out_of_memory();
  *iterator = head;
  iterator->dataset = tr_dataset_retain(dataset);
  if (kind->work_ahead) tr_pipeline_add_prefetcher(head.pipeline, iterator);
  tr_status_t status = TR_OK;
  if (kind->open) {
    status = kind->open(iterator);
  } else if (dataset->spec->input_count) {
    status = tr_iterator_open_input(iterator, &iterator->input, 0);
  }
  if (status) {
    tr_iterator_destroy(iterator);
  } else {
    *out_iterator = iterator;
  }
  return status;
}

static uint64_t name_of(uint64_t parent, uint64_t child) {
  uint64_t path[] = {parent, child};
  return tr_str_hash(TR_KEY_OF(path)) | 1;
}

tr_status_t tr_iterator_create_root(tr_pipeline_t *pipeline, tr_dataset_t *dataset, unsigned rewrites,
                                    tr_iterator_t **out_iterator) {
  uint64_t place = rewrites ? tr_resources_next_number(tr_pipeline_context(pipeline)->resources) + 1 : 0;
  return create((tr_iterator_t){.pipeline = pipeline, .place = place, .rewrites = rewrites}, dataset, out_iterator);
}

// TensorFlow rewrites the pipeline's own datasets and those that their functions make, but none that those are given.
static tr_iterator_t head_below(const tr_iterator_t *parent, const tr_dataset_t *dataset, uint64_t place) {
  return (tr_iterator_t){.pipeline = parent->pipeline,
                         .place = place,
                         .rewrites = place || dataset->maker ? parent->rewrites : 0,
                         .depth = parent->depth + 1};
}

tr_status_t tr_iterator_create_nested(const tr_iterator_t *parent, tr_dataset_t *dataset,
                                      tr_iterator_t **out_iterator) {
  return create(head_below(parent, dataset, 0), dataset, out_iterator);
}

tr_status_t tr_iterator_open_input(tr_iterator_t *iterator, tr_iterator_t **child, int32_t index) {
  uint64_t place = iterator->place ? name_of(iterator->place, (uint64_t)index) : 0;
  for (tr_dataset_t *dataset = tr_dataset_input(iterator->dataset, index);; dataset = tr_dataset_input(dataset, 0)) {
    const tr_dataset_kind_t *kind = dataset->spec->kind;
    tr_iterator_t head = head_below(iterator, dataset, place);
    bool is_dropped = head.rewrites & TR_DROP_NO_OPS && kind->is_no_op && kind->is_no_op(dataset);
    if (!is_dropped) return create(head, dataset, child);
  }
}

void tr_iterator_destroy(tr_iterator_t *iterator) {
  if (!iterator) return;
  const tr_dataset_kind_t *kind = iterator->dataset->spec->kind;
  if (kind->destroy_iterator) kind->destroy_iterator(iterator);
  tr_list_unlink(&iterator->link);
  tr_iterator_destroy(iterator->input);
  tr_release((tr_object_t *)iterator->application);
  tr_dataset_release(iterator->dataset);
  tr_free(iterator);
}

void tr_iterator_close_input(tr_iterator_t *iterator) {
  tr_iterator_destroy(iterator->input);
  iterator->input = NULL;
}

tr_next_t tr_iterator_next(tr_iterator_t *iterator) {
  if (iterator->has_ended) return TR_END;
  if (!tr_pipeline_may_go_on(iterator->pipeline)) return TR_PENDING;
  tr_next_t next = iterator->dataset->spec->kind->next(iterator);
  iterator->has_ended = tr_next_is_end(next);
  if (iterator->has_ended) {
    tr_list_unlink(&iterator->link);
    tr_iterator_close_input(iterator);
  }
  return next;
}

tr_next_t tr_iterator_pull_from(tr_iterator_t *iterator, tr_iterator_t **child, int32_t index) {
  tr_status_t status = *child ? TR_OK : tr_iterator_open_input(iterator, child, index);
  return status ? tr_next_failure(status) : tr_iterator_next(*child);
}

static void destroy_application(tr_object_t *object) {
  tr_application_t *application = (tr_application_t *)object;
  tr_next_drop(application->result);
  tr_element_destroy(application->input);
  tr_element_destroy(application->args);
  tr_dataset_release(application->dataset);
  tr_free(application);
}

static void call_function(tr_background_work_t *background) {
  tr_application_t *application = (tr_application_t *)background;
  tr_function_call_t *call = &application->call;
  if ((call->context = tr_background_work_take_context(background, application->lifetime))) {
    tr_function_start(call);
  } else {
    call->done(call, tr_out_of_memory(), NULL, 0);
  }
}

static void applied(tr_function_call_t *call, tr_status_t status, tr_tensor_t *results, int32_t count) {
  tr_application_t *application = TR_CONTAINER_OF(call, tr_application_t, call);
  if (status && tr_background_work_postpone(&application->background, call_function)) {
    tr_status_free(status);
    return;
  }
  tr_element_t *element = tr_element_create(count);
  for (int32_t i = 0; element && i < count; i++) tr_tensor_move(&results[i], &element->items[i]);
  application->result = tr_next_of(element, status);
  tr_element_destroy(tr_element_take(&application->args));
  tr_background_work_end(&application->background);
}

tr_application_t *tr_application_start(tr_iterator_t *iterator, tr_tensors_t state, tr_next_t input) {
  const tr_dataset_t *dataset = iterator->dataset;
  return tr_application_start_with(iterator, dataset->spec->function, state, input, dataset->captured, false);
}

// A seeded op has a stream for each node of the dataset's graph, which goes on through all the passes of one pipeline.
static tr_random_scope_t random_scope_of(const tr_iterator_t *iterator) {
  const tr_dataset_t *dataset = iterator->dataset;
  uint64_t key = iterator->place ? iterator->place : name_of(dataset->maker, (uintptr_t)dataset->spec);
  return (tr_random_scope_t){tr_pipeline_random_states(iterator->pipeline), key};
}

tr_application_t *tr_application_start_with(tr_iterator_t *iterator, tr_function_t *function, tr_tensors_t state,
                                            tr_next_t input, tr_tensors_t captured, bool is_final) {
  static const tr_class_t type = {"application", destroy_application};
  tr_application_t *application = TR_NEW(tr_application_t);
  if (!application) {
    tr_next_drop(input);
    return NULL;
  }
  tr_object_init(&application->background.object, &type);
  if (!input.element || !function) {
    application->result = input;
    return application;
  }
  application->input = input.element;
  tr_element_t *args = tr_element_create(state.count + input.element->count + captured.count);
  if (!(application->args = args)) {
    application->result = tr_next_failure(tr_out_of_memory());
    return application;
  }
  int32_t filled = tr_element_fill(args, 0, state.items, state.count);
  filled = tr_element_fill(args, filled, input.element->items, input.element->count);
  tr_element_fill(args, filled, captured.items, captured.count);
  application->dataset = tr_dataset_retain(iterator->dataset);
  application->random_scope = random_scope_of(iterator);
  application->lifetime = function->traits.is_pure ? TR_UNTIL_PAUSED : TR_UNTIL_CLOSED;
  if (is_final) application->lifetime = TR_UNTIL_STOPPED;
  application->call = (tr_function_call_t){.function = function,
                                           .args = args->items,
                                           .arg_count = args->count,
                                           .is_own_step = true,
                                           .has_spare_args = iterator->dataset->spec->kind->captures_spares,
                                           .random_scope = &application->random_scope,
                                           .done = applied};
  tr_background_work_begin(&application->background, iterator->pipeline);
  call_function(&application->background);
  return application;
}

tr_next_t tr_iterator_await(tr_iterator_t *iterator, tr_element_t **out_input) {
  tr_application_t *application = iterator->application;
  if (!application) return tr_next_failure(tr_out_of_memory());
  if (application->background.is_running) return TR_PENDING;
  tr_next_t result = tr_next_take(&application->result);
  if (out_input && result.element) *out_input = tr_element_take(&application->input);
  iterator->application = NULL;
  tr_release(&application->background.object);
  return result;
}

tr_next_t tr_iterator_apply(tr_iterator_t *iterator, tr_tensors_t state, tr_element_t **out_input) {
  if (!iterator->application) {
    tr_next_t input = tr_iterator_pull(iterator);
    if (!input.element) return input;
    iterator->application = tr_application_start(iterator, state, input);
  }
  return tr_iterator_await(iterator, out_input);
}
