// Makes the routine of a call that the cache lacks.
//
// One that stays on this task is compiled at once. For one that spans tasks, each of them is first asked which
// protocol it speaks, unless that is known; then the graph is split, and each part is registered with its task.
#include "base/alloc.h"
#include "graph/graph_def.h"
#include "graph/passes/function.h"
#include "services/eager/function_graph.h"
#include "services/eager/multi_device.h"

typedef struct preparation preparation_t;

typedef struct {
  tr_unary_t unary;
  preparation_t *preparation;
  int32_t task;
} question_t;

struct preparation {
  tr_eager_call_t *call;
  tr_eager_t *eager;
  tr_work_t work;
  tr_arena_t arena;
  tr_borrowed_library_t library;
  tr_outline_t outline;
  tr_ints_t other_tasks;
  tr_identity_t *identities;  // These two go by task.
  question_t *questions;
  tr_split_t split;
  tr_prepared_graph_waiter_t waiter;

  tr_mutex_t mutex;  // Guards these two while answers are awaited.
  int32_t awaited_count;
  tr_status_t failure;
  void (*next_stage)(tr_work_t *work);
};

static void finish(preparation_t *job, tr_status_t status) {
  tr_eager_call_t *call = job->call;
  if (job->library.failure) {
    tr_status_free(status);
    status = job->library.failure;
  }
  if (job->identities) status = tr_spread_blame(call->view, status);
  tr_arena_deinit(&job->arena);
  tr_free(job);
  if (!status) tr_routine_add(call->context, &call->routine);
  tr_eager_call_run(call, status);
}

static void await_answers(preparation_t *job, int32_t count, void (*next_stage)(tr_work_t *work)) {
  job->awaited_count = count + 1;  // One is the asker's own.
  job->next_stage = next_stage;
}

static void count_answer(preparation_t *job, tr_status_t status) {
  tr_lock(&job->mutex);
  tr_status_keep_first(&job->failure, status);
  bool is_last = --job->awaited_count == 0;
  tr_unlock(&job->mutex);
  if (!is_last) return;
  job->work.run = job->next_stage;
  tr_streams_submit(job->eager->options.device->env->blocking_streams, &job->work);
}

static void ask(preparation_t *job, int32_t position, const char *method, const void *request_message,
                void (*done)(tr_unary_t *unary, tr_status_t status, tr_reader_t response)) {
  const tr_task_t *task = tr_view_task(job->call->view, position);
  question_t *question = &job->questions[position];
  *question = (question_t){
      {.address = task->address, .task = task->name, .method = method, .cancel = job->call->cancel, .done = done},
      job,
      position};
  tr_unary_start_message(tr_links_async_client(job->eager->options.links), &question->unary, request_message);
}

static void conclude(tr_work_t *work) {
  preparation_t *job = TR_CONTAINER_OF(work, preparation_t, work);
  finish(job, job->failure);
}

static void component_registered(tr_unary_t *unary, tr_status_t status, TR_UNUSED tr_reader_t response) {
  count_answer(((question_t *)unary)->preparation, status);
}

static void register_component(preparation_t *job, int32_t index) {
  Tensorflow__Eager__QueueItem item = TENSORFLOW__EAGER__QUEUE_ITEM__INIT;
  item.item_case = TENSORFLOW__EAGER__QUEUE_ITEM__ITEM_REGISTER_FUNCTION;
  item.register_function = &job->split.definitions[index];
  Tensorflow__Eager__EnqueueRequest request = TENSORFLOW__EAGER__ENQUEUE_REQUEST__INIT;
  request.context_id = job->call->context->entry.hash;
  request.queue = (Tensorflow__Eager__QueueItem *[]){&item};
  request.n_queue = 1;
  ask(job, job->split.components.items[index].task, TR_EAGER_PATH("Enqueue"), &request, component_registered);
}

static void program_registered(tr_prepared_graph_waiter_t *waiter, tr_status_t status) {
  count_answer(TR_CONTAINER_OF(waiter, preparation_t, waiter), status);
}

static tr_status_t split(void *context) {
  preparation_t *job = context;
  return tr_outline_split(&job->outline, job->identities, &job->split);
}

static tr_ints_t copy_ints(tr_arena_t *arena, tr_ints_t ints) {
  return (tr_ints_t){tr_arena_copy(arena, ints.items, (size_t)ints.count * sizeof(int32_t)), ints.count, 0};
}

static tr_status_t keep_split(void *context) {
  const preparation_t *job = context;
  tr_routine_t *routine = job->call->routine;
  tr_arena_t *arena = &routine->arena;
  routine->results = tr_arena_copy(arena, job->split.results, (size_t)routine->result_count * sizeof(tr_result_t));
  for (int32_t i = 0; i < job->split.components.count; i++) {
    const tr_component_t *component = &job->split.components.items[i];
    TR_PUSH(arena, &routine->components,
            (tr_component_t){component->task, tr_arena_strdup(arena, tr_str(component->name)),
                             copy_ints(arena, component->operands), copy_ints(arena, component->results)});
  }
  return TR_OK;
}

static tr_status_t open_program(preparation_t *job) {
  const tr_eager_call_t *call = job->call;
  tr_routine_t *routine = call->routine;
  TR_TRY(tr_arena_guard(&job->arena, split, job));
  TR_TRY(tr_arena_guard(&routine->arena, keep_split, job));
  Tensorflow__CreateSessionRequest request = TENSORFLOW__CREATE_SESSION_REQUEST__INIT;
  request.config = (Tensorflow__ConfigProto *)call->view->config;
  request.target = (char *)tr_worker_session_task(call->view->session)->address;
  TR_TRY(tr_master_open_session(routine->master, &request,
                                (tr_session_options_t){.resources_of = call->context->entry.hash}, &routine->session));
  tr_prepared_graph_spec_t spec = {.signature = job->split.signature, .partitions = &job->split.partitions};
  return tr_master_prepare_graph(routine->master, routine->session, &spec, &routine->program);
}

static void register_parts(tr_work_t *work) {
  preparation_t *job = TR_CONTAINER_OF(work, preparation_t, work);
  tr_status_t status = job->failure ? job->failure : open_program(job);
  if (status) {
    finish(job, status);
    return;
  }
  await_answers(job, 1 + job->split.components.count, conclude);
  job->waiter.ready = program_registered;
  tr_prepared_graph_await(job->call->routine->program, &job->waiter);
  for (int32_t i = 0; i < job->split.components.count; i++) register_component(job, i);
  count_answer(job, TR_OK);
}

static void pinged(tr_unary_t *unary, tr_status_t status, TR_UNUSED tr_reader_t response) {
  const question_t *question = (question_t *)unary;
  bool is_stock = tr_status_code(status) == TR_UNIMPLEMENTED;
  question->preparation->identities[question->task].is_stock = is_stock;
  if (is_stock) tr_status_free(status);
  count_answer(question->preparation, is_stock ? TR_OK : status);
}

static void identify_tasks(preparation_t *job) {
  const tr_view_t *view = job->call->view;
  await_answers(job, job->other_tasks.count, register_parts);
  for (int32_t i = 0; i < job->other_tasks.count; i++) {
    int32_t task = job->other_tasks.items[i];
    tr_protocol_t protocol = tr_links_protocol(job->eager->options.links, tr_view_task(view, task)->address);
    if (protocol == TR_PROTOCOL_UNKNOWN) {
      ask(job, task, TR_PING_PATH, NULL, pinged);
    } else {
      job->identities[task].is_stock = protocol == TR_PROTOCOL_TENSORFLOW;
      count_answer(job, TR_OK);
    }
  }
  count_answer(job, TR_OK);
}

static void find_other_tasks(preparation_t *job) {
  const tr_graph_t *graph = &job->outline.graph;
  const tr_view_t *view = job->call->view;
  int32_t task_count = view->session->cluster.tasks.count;
  tr_index_t seen = {0};
  for (int32_t id = 0; id < graph->nodes.count; id++) {
    const int32_t *task = &tr_graph_node(graph, id)->task;
    if (*task != view->session->task && tr_index_add(&seen, &job->arena, TR_KEY_OF(*task), id) == id)
      TR_PUSH(&job->arena, &job->other_tasks, *task);
  }
  if (!job->other_tasks.count) return;
  job->questions = TR_ARENA_NEW(&job->arena, question_t, task_count);
  job->identities = TR_ARENA_NEW(&job->arena, tr_identity_t, task_count);
  for (int32_t task = 0; task < task_count; task++) job->identities[task].incarnation = view->incarnations[task];
}

// The functions that it calls at run time, such as a dataset's, are the routine's own, and so end with it.
static tr_status_t gather_functions(preparation_t *job) {
  const tr_graph_t *graph = &job->outline.graph;
  const tr_worker_session_t *session = job->call->view->session;
  Tensorflow__GraphDef def = TENSORFLOW__GRAPH_DEF__INIT;
  def.node = TR_ARENA_NEW(&job->arena, Tensorflow__NodeDef *, graph->nodes.count);
  for (int32_t id = 0; id < graph->nodes.count; id++)
    def.node[def.n_node++] = tr_node_export(graph, tr_graph_node(graph, id), "");
  tr_graph_attach_library(graph, &def);
  if (!def.library) return TR_OK;
  tr_plan_options_t plans = {.device = job->eager->options.device,
                             .resources = session->resources,
                             .schedule = session->schedule,
                             .max_parallel_nodes = session->max_parallel_nodes};
  TR_TRY(tr_functions_create(graph->ops, &session->optimizer, &plans, &job->call->routine->functions));
  return tr_functions_add(job->call->routine->functions, def.library);
}

static bool is_seeded(const tr_node_t *node) {
  return tr_op_find_attr(node->op, "seed2") && (tr_attr_int(node, "seed") || tr_attr_int(node, "seed2"));
}

// These are the kernels that own a resource, that count their runs or learn from them, or that call a function at run
// time, whose own kernels may hold state. The kernels of a dataset's function keep theirs with the iterator.
static bool holds_state(const tr_node_t *node) {
  const tr_op_t *op = node->op;
  bool calls = tr_node_is(node, "_Call") || tr_node_is(node, "For") || tr_node_is(node, "RemoteCall");
  bool remembers = tr_op_find_attr(op, "first_n") || tr_node_is(node, "LearnedUnigramCandidateSampler") ||
                   tr_node_is(node, "ThreadUnsafeUnigramCandidateSampler");
  return calls || remembers || (tr_op_find_attr(op, "shared_name") && !tr_attr_string(node, "shared_name").size);
}

// With a global seed, nearly every eager random op has seeds of its own. So a seeded op does not keep its routine in
// the cache, and has only its position kept, by the context's resources.
static void provide_for_state(preparation_t *job) {
  tr_graph_t *graph = &job->outline.graph;
  tr_routine_t *routine = job->call->routine;
  uint64_t name[] = {tr_str_hash(routine->key), 0};
  for (int32_t id = 0; id < graph->nodes.count; id++) {
    tr_node_t *node = tr_graph_node(graph, id);
    routine->holds_state |= holds_state(node);
    name[1] = (uint64_t)id;
    if (node->op->is_stateful && is_seeded(node))
      tr_node_set_int(graph, node, TR_COUNTER_ATTR, (int64_t)(tr_str_hash(TR_KEY_OF(name)) | 1));
  }
}

static tr_status_t outline_and_compile(void *context) {
  preparation_t *job = context;
  tr_eager_call_t *call = job->call;
  tr_outline_t *outline = &job->outline;
  TR_TRY(tr_eager_call_is_component(call) ? tr_outline_component(outline) : tr_outline_whole(outline));
  call->routine->result_count = outline->result_count;
  provide_for_state(job);
  find_other_tasks(job);
  if (job->other_tasks.count) return TR_OK;
  tr_graph_make_names_unique(&outline->graph);
  TR_TRY(gather_functions(job));
  return tr_partition_compile(call->view->session, &outline->graph, call->routine->functions,
                              &call->routine->partition);
}

static void begin(tr_work_t *work) {
  preparation_t *job = TR_CONTAINER_OF(work, preparation_t, work);
  tr_status_t status = tr_arena_guard(&job->arena, outline_and_compile, job);
  if (status || !job->other_tasks.count) {
    finish(job, status);
  } else {
    identify_tasks(job);
  }
}

void tr_routine_prepare(tr_eager_call_t *call) {
  preparation_t *job = (call->routine = tr_routine_create(call)) ? TR_NEW(preparation_t) : NULL;
  if (!job) {
    tr_eager_call_run(call, tr_out_of_memory());
    return;
  }
  tr_eager_t *eager = job->eager = call->context->eager;
  tr_count(&eager->compilations, 1);
  job->call = call;
  tr_borrowed_library_init(&job->library, &call->context->definitions, &job->arena);
  job->outline = (tr_outline_t){
      .call = call, .graph = {.arena = &job->arena, .ops = eager->options.ops, .library = &job->library.library}};
  job->work.run = begin;
  tr_streams_submit(call->serial ? eager->options.device->env->blocking_streams : eager->options.device->streams,
                    &job->work);
}
