#include "executor/functions.h"

#include "base/alloc.h"
#include "executor/call.h"
#include "graph/graph_def.h"
#include "graph/passes/function.h"

// A function with values for its attrs.
typedef struct {
  tr_body_t body;
  tr_entry_t entry;
  tr_buf_t key;    // The packed name and attrs.
  tr_buf_t graph;  // Or else a GraphDef, until it is compiled.
  tr_kernel_cache_t stateful_kernels;
  char name[];
} instance_t;

typedef struct {
  tr_functions_t functions;
  const tr_ops_t *ops;
  tr_optimizer_options_t optimizer;
  tr_plan_options_t options;

  tr_mutex_t library_mutex;  // Guards these two, and is held during a compilation, which finds more instances.
  tr_arena_t arena;
  tr_library_t library;

  tr_mutex_t instances_mutex;  // Guards these two.
  tr_table_t instances;
  tr_table_t traits;  // Of each definition, by the hash of its name. They lie in the arena.
} store_t;

typedef struct {
  tr_entry_t entry;
  tr_function_traits_t traits;
} known_traits_t;

static void destroy(tr_object_t *object) {
  store_t *store = (store_t *)object;
  for (tr_entry_t *entry = tr_table_next(&store->instances, NULL), *next; entry; entry = next) {
    next = tr_table_next(&store->instances, entry);
    instance_t *instance = TR_CONTAINER_OF(entry, instance_t, entry);
    tr_plan_destroy(instance->body.plan);
    tr_kernel_cache_deinit(&instance->stateful_kernels);
    tr_buf_deinit(&instance->key);
    tr_buf_deinit(&instance->graph);
    tr_free(instance);
  }
  tr_table_deinit(&store->instances);
  tr_table_deinit(&store->traits);
  tr_arena_deinit(&store->arena);
  tr_resources_release(store->options.resources);
  tr_cancel_deinit(&store->functions.session_end);
  tr_free(store);
}

void tr_functions_close(tr_functions_t *functions) {
  if (!functions) return;
  tr_cancel_fire(&functions->session_end, tr_error(TR_FAILED_PRECONDITION, "its session has been closed"));
  tr_release(&functions->object);
}

// Takes `key` if it makes a new instance. NULL if there is no memory.
static instance_t *intern_locked(store_t *store, const char *name, tr_buf_t *key) {
  uint64_t hash = tr_str_hash(tr_buf_str(key));
  for (tr_entry_t *entry = tr_table_find(&store->instances, hash); entry; entry = tr_table_find_next(entry)) {
    instance_t *instance = TR_CONTAINER_OF(entry, instance_t, entry);
    if (tr_str_equal(tr_buf_str(&instance->key), tr_buf_str(key))) return instance;
  }
  instance_t *instance = tr_alloc_array(1, sizeof *instance + strlen(name) + 1);
  if (!instance) return NULL;
  memcpy(instance->name, name, strlen(name) + 1);
  instance->body.function = (tr_function_t){.owner = &store->functions, .name = instance->name, .start = tr_body_start};
  const known_traits_t *known = (known_traits_t *)tr_table_find(&store->traits, tr_str_hash(tr_str(name)));
  if (known) instance->body.function.traits = known->traits;
  instance->key = *key;
  *key = (tr_buf_t){0};
  tr_table_insert(&store->instances, &instance->entry, hash);
  return instance;
}

static tr_status_t find(tr_functions_t *functions, const Tensorflow__NameAttrList *name, tr_function_t **out_function) {
  store_t *store = (store_t *)functions;
  TR_AUTO_BUF key = {0};
  TR_REQUIRE(*name->name, "a function's name is empty");
  tr_message_pack(name, &key);
  TR_TRY(tr_buf_status(&key));
  tr_lock(&store->instances_mutex);
  *out_function = (tr_function_t *)intern_locked(store, name->name, &key);
  tr_unlock(&store->instances_mutex);
  return *out_function ? TR_OK : tr_out_of_memory();
}

typedef struct {
  tr_graph_t graph;
  Tensorflow__GraphDef def;
} export_t;

static tr_status_t attach_library(void *context) {
  export_t *job = context;
  tr_graph_attach_library(&job->graph, &job->def);
  return TR_OK;
}

static tr_status_t export_library(tr_functions_t *functions, const Tensorflow__NodeDef *node, tr_buf_t *out_graph) {
  store_t *store = (store_t *)functions;
  TR_AUTO_ARENA arena = {0};
  export_t job = {{.arena = &arena, .library = &store->library}, TENSORFLOW__GRAPH_DEF__INIT};
  job.def.node = (Tensorflow__NodeDef **)&node;
  job.def.n_node = 1;
  tr_lock(&store->library_mutex);
  tr_status_t status = tr_arena_guard(&arena, attach_library, &job);
  tr_unlock(&store->library_mutex);
  job.def.n_node = 0;
  if (!status) tr_message_pack(&job.def, out_graph);
  return status;
}

static tr_status_t import_graph(tr_functions_t *functions, tr_str_t graph, tr_function_t **out_function) {
  const store_t *parent = (store_t *)functions;
  tr_functions_t *owner;
  TR_TRY(tr_functions_create(parent->ops, &parent->optimizer, &parent->options, &owner));
  instance_t *instance = intern_locked((store_t *)owner, "graph", &(tr_buf_t){0});  // Nobody else knows it yet.
  if (instance) tr_buf_append(&instance->graph, graph.data, graph.size);
  if (!instance || instance->graph.failed) {
    tr_release(&owner->object);
    return tr_out_of_memory();
  }
  *out_function = &instance->body.function;
  return TR_OK;
}

tr_status_t tr_functions_create(const tr_ops_t *ops, const tr_optimizer_options_t *optimizer,
                                const tr_plan_options_t *options, tr_functions_t **out_functions) {
  static const tr_class_t type = {"functions", destroy};
  store_t *store = TR_NEW(store_t);
  *out_functions = (tr_functions_t *)store;
  if (!store) return tr_out_of_memory();
  tr_object_init(&store->functions.object, &type);
  store->functions.find = find;
  store->functions.export_library = export_library;
  store->functions.import_graph = import_graph;
  store->ops = ops;
  store->optimizer = *optimizer;
  store->options = (tr_plan_options_t){.device = options->device,
                                       .resources = tr_resources_retain(options->resources),
                                       .functions = &store->functions,
                                       .schedule = options->schedule,
                                       .max_parallel_nodes = options->max_parallel_nodes};
  return TR_OK;
}

typedef struct {
  store_t *store;
  const Tensorflow__FunctionDefLibrary *definitions;
  tr_buf_t packed;
} addition_t;

static tr_status_t add_copy(addition_t *job, const Tensorflow__FunctionDefLibrary *part) {
  job->packed.size = 0;
  tr_message_pack(part, &job->packed);
  TR_TRY(tr_buf_status(&job->packed));
  Tensorflow__FunctionDefLibrary *copy;
  TR_TRY(tr_message_unpack(part->base.descriptor, tr_buf_str(&job->packed), &job->store->arena, &copy));
  return tr_library_add(&job->store->library, &job->store->arena, copy);
}

// In a definition, a node's output is written "node:output:index", and an argument by its name.
static bool returns_argument(const Tensorflow__FunctionDef *def, const tr_index_t *identities, size_t index) {
  const char *source = "";
  for (size_t i = 0; i < def->n_ret; i++) {
    if (strcmp(def->ret[i]->key, def->signature->output_arg[index]->name) == 0) source = def->ret[i]->value;
  }
  for (size_t hops = 0; hops < def->n_node_def; hops++) {
    int32_t node = tr_index_get(identities, (tr_str_t){source, strcspn(source, ":")});
    if (node < 0) break;
    source = def->node_def[node]->input[0];
  }
  return strcmp(source, def->signature->input_arg[index]->name) == 0;
}

static void note_traits(store_t *store, const Tensorflow__FunctionDef *def) {
  enum { MAX_IDENTITY_NODES = 1024 };  // Bounds the time that following the results takes.
  bool is_pure = true;
  for (size_t i = 0; i < def->n_node_def && is_pure; i++) {
    const tr_op_t *op = tr_ops_find(store->ops, def->node_def[i]->op);
    is_pure = op && !op->is_stateful;
  }
  size_t count = def->signature->n_input_arg;
  bool is_identity =
      is_pure && count == def->signature->n_output_arg && def->n_node_def + def->n_ret <= MAX_IDENTITY_NODES;
  tr_index_t identities = {0};
  for (size_t i = 0; i < def->n_node_def && is_identity; i++) {
    const Tensorflow__NodeDef *node = def->node_def[i];
    if (node->n_input && strcmp(node->op, "Identity") == 0)
      tr_index_add(&identities, &store->arena, tr_str(node->name), (int32_t)i);
  }
  for (size_t i = 0; i < count && is_identity; i++) is_identity = returns_argument(def, &identities, i);
  known_traits_t *known = TR_ARENA_NEW(&store->arena, known_traits_t, 1);
  known->traits = (tr_function_traits_t){is_pure, is_identity};
  tr_lock(&store->instances_mutex);
  tr_table_insert(&store->traits, &known->entry, tr_str_hash(tr_str(def->signature->name)));
  tr_unlock(&store->instances_mutex);
}

static tr_status_t add_new_definitions(void *context) {
  addition_t *job = context;
  const tr_library_t *library = &job->store->library;
  for (size_t i = 0; i < job->definitions->n_function; i++) {
    Tensorflow__FunctionDefLibrary part = TENSORFLOW__FUNCTION_DEF_LIBRARY__INIT;
    part.function = &job->definitions->function[i];
    part.n_function = 1;
    const Tensorflow__OpDef *signature = part.function[0]->signature;
    if (signature && tr_library_find(library, signature->name)) continue;
    TR_TRY(add_copy(job, &part));
    if (signature) note_traits(job->store, part.function[0]);
  }
  for (size_t i = 0; i < job->definitions->n_gradient; i++) {
    Tensorflow__FunctionDefLibrary part = TENSORFLOW__FUNCTION_DEF_LIBRARY__INIT;
    part.gradient = &job->definitions->gradient[i];
    part.n_gradient = 1;
    if (!tr_library_find_gradient(library, part.gradient[0]->function_name)) TR_TRY(add_copy(job, &part));
  }
  return TR_OK;
}

static tr_status_t add_locked(store_t *store, const Tensorflow__FunctionDefLibrary *definitions) {
  if (!definitions) return TR_OK;
  addition_t job = {.store = store, .definitions = definitions};
  tr_status_t status = tr_arena_guard(&store->arena, add_new_definitions, &job);
  tr_buf_deinit(&job.packed);
  return status;
}

tr_status_t tr_functions_add(tr_functions_t *functions, const Tensorflow__FunctionDefLibrary *definitions) {
  if (!definitions) return TR_OK;
  store_t *store = (store_t *)functions;
  tr_lock(&store->library_mutex);
  tr_status_t status = add_locked(store, definitions);
  tr_unlock(&store->library_mutex);
  return status;
}

typedef struct {
  instance_t *instance;
  tr_graph_t graph;
} compilation_t;

static tr_status_t build_from_name(compilation_t *job, tr_body_t *body) {
  Tensorflow__NameAttrList *name;
  TR_TRY(tr_message_unpack(&tensorflow__name_attr_list__descriptor, tr_buf_str(&job->instance->key), job->graph.arena,
                           &name));
  return tr_graph_instantiate(&job->graph, name, &body->arg_count, &body->result_count);
}

static tr_status_t build_from_graph(compilation_t *job, tr_body_t *body) {
  Tensorflow__GraphDef *def;
  TR_TRY(
      tr_message_unpack(&tensorflow__graph_def__descriptor, tr_buf_str(&job->instance->graph), job->graph.arena, &def));
  tr_buf_deinit(&job->instance->graph);
  TR_TRY(add_locked((store_t *)body->function.owner, def->library));
  return tr_graph_import_body(&job->graph, def, &body->result_count);
}

static tr_status_t compile(void *context) {
  compilation_t *job = context;
  tr_body_t *body = &job->instance->body;
  TR_TRY(job->instance->key.size ? build_from_name(job, body) : build_from_graph(job, body));
  const store_t *store = (store_t *)body->function.owner;
  TR_TRY(tr_graph_optimize(&job->graph, &store->optimizer));
  tr_graph_make_names_unique(&job->graph);
  tr_plan_options_t options = store->options;
  options.stateful_kernels = &job->instance->stateful_kernels;
  return tr_plan_compile(&job->graph, &options, &body->plan);
}

tr_status_t tr_body_compile(tr_body_t *body) {
  store_t *store = (store_t *)body->function.owner;
  TR_AUTO_ARENA arena = {0};
  compilation_t job = {(instance_t *)body, {.arena = &arena, .ops = store->ops, .library = &store->library}};
  tr_lock(&store->library_mutex);
  tr_status_t status = body->is_compiled ? TR_OK : tr_arena_guard(&arena, compile, &job);
  if (status) {
    tr_plan_destroy(body->plan);
    body->plan = NULL;
  }
  body->is_compiled = !status;
  tr_unlock(&store->library_mutex);
  return status;
}
