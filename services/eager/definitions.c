#include "services/eager/definitions.h"

#include "base/alloc.h"
#include "base/object.h"
#include "device/graph_constants.h"
#include "proto/canonical.h"
#include "proto/message.h"

// Reference-counted and immutable.
typedef struct {
  tr_object_t object;
  tr_entry_t entry;
  uint64_t serial;
  tr_buf_t library;  // A FunctionDefLibrary whose first function is this one.
  size_t own_size;   // The number of bytes at the start of `library` that encode that function.
  size_t own_node_count;
  tr_detached_t constants;  // The large ones, which `library` lacks. The traces of a function often have the same.
  char name[];
} definition_t;

static void destroy(tr_object_t *object) {
  tr_buf_deinit(&((definition_t *)object)->library);
  tr_detached_deinit(&((definition_t *)object)->constants);
  tr_free(object);
}

void tr_definitions_clear(tr_definitions_t *definitions) {
  tr_lock(&definitions->mutex);
  tr_table_t *table = &definitions->by_name;
  for (tr_entry_t *entry = tr_table_next(table, NULL), *next; entry; entry = next) {
    next = tr_table_next(table, entry);
    tr_release(&TR_CONTAINER_OF(entry, definition_t, entry)->object);
  }
  tr_table_deinit(table);
  *table = (tr_table_t){0};
  tr_unlock(&definitions->mutex);
}

size_t tr_definitions_count(tr_definitions_t *definitions) {
  tr_lock(&definitions->mutex);
  size_t count = definitions->by_name.count;
  tr_unlock(&definitions->mutex);
  return count;
}

static definition_t *find_locked(const tr_definitions_t *definitions, const char *name) {
  tr_entry_t *entry = tr_table_find(&definitions->by_name, tr_str_hash(tr_str(name)));
  while (entry && strcmp(TR_CONTAINER_OF(entry, definition_t, entry)->name, name) != 0)
    entry = tr_table_find_next(entry);
  return entry ? TR_CONTAINER_OF(entry, definition_t, entry) : NULL;
}

static bool are_equal(const definition_t *a, const definition_t *b) {
  return tr_str_equal((tr_str_t){a->library.data, a->own_size}, (tr_str_t){b->library.data, b->own_size}) &&
         tr_detached_equal(&a->constants, &b->constants, a->own_node_count);
}

// Consumes `fresh`, and `status`, which is that of its encoding.
static tr_status_t insert(tr_definitions_t *definitions, definition_t *fresh, tr_status_t status) {
  tr_lock(&definitions->mutex);
  const definition_t *present = find_locked(definitions, fresh->name);
  if (!status && !present) {
    fresh->serial = ++definitions->last_serial;
    tr_retain(&fresh->object);
    tr_table_insert(&definitions->by_name, &fresh->entry, tr_str_hash(tr_str(fresh->name)));
  } else if (!status && !are_equal(present, fresh)) {
    status = tr_invalid("function '%s' is already registered with another definition", fresh->name);
  }
  tr_unlock(&definitions->mutex);
  tr_release(&fresh->object);
  return status;
}

static tr_status_t encode(definition_t *definition, tr_constants_t *pool,
                          Tensorflow__Eager__RegisterFunctionOp *request) {
  size_t other_count = request->library ? request->library->n_function : 0;
  TR_AUTO_FREE Tensorflow__FunctionDef **functions = tr_alloc_array(1 + other_count, sizeof(Tensorflow__FunctionDef *));
  if (!functions) return tr_out_of_memory();
  functions[0] = request->function_def;
  for (size_t i = 0; i < other_count; i++) functions[1 + i] = request->library->function[i];
  Tensorflow__FunctionDefLibrary library = TENSORFLOW__FUNCTION_DEF_LIBRARY__INIT;
  library.function = functions;
  library.n_function = 1 + other_count;
  TR_TRY(tr_constants_detach(pool, &(Tensorflow__GraphDef){.library = &library}, &definition->constants));
  library.n_function = 1;
  tr_message_pack_canonical(&library, &definition->library);
  definition->own_size = definition->library.size;
  definition->own_node_count = request->function_def->n_node_def;
  if (request->library) tr_message_pack(request->library, &definition->library);
  return tr_buf_status(&definition->library);
}

tr_status_t tr_definitions_add(tr_definitions_t *definitions, tr_constants_t *pool,
                               Tensorflow__Eager__RegisterFunctionOp *request) {
  static const tr_class_t type = {"definition", destroy};
  const Tensorflow__FunctionDef *def = request->function_def;
  TR_REQUIRE(def && def->signature && *def->signature->name, "the function to register has no name");
  size_t name_size = strlen(def->signature->name) + 1;
  definition_t *definition = tr_alloc_array(1, sizeof *definition + name_size);
  if (!definition) return tr_out_of_memory();
  tr_object_init(&definition->object, &type);
  memcpy(definition->name, def->signature->name, name_size);
  return insert(definitions, definition, encode(definition, pool, request));
}

uint64_t tr_definitions_find_serial(tr_definitions_t *definitions, const char *name) {
  tr_lock(&definitions->mutex);
  const definition_t *definition = find_locked(definitions, name);
  uint64_t serial = definition ? definition->serial : 0;
  tr_unlock(&definitions->mutex);
  return serial;
}

tr_status_t tr_definitions_remove(tr_definitions_t *definitions, const char *name, uint64_t *out_serial) {
  tr_lock(&definitions->mutex);
  definition_t *definition = find_locked(definitions, name);
  if (definition) tr_table_remove(&definitions->by_name, &definition->entry);
  tr_unlock(&definitions->mutex);
  TR_REQUIRE(definition, "function '%s' cannot be removed: it is not registered", name);
  *out_serial = definition->serial;
  tr_release(&definition->object);
  return TR_OK;
}

static const tr_op_t *load(const tr_library_t *library, const char *name) {
  tr_lazy_library_t *lazy = (tr_lazy_library_t *)library;
  tr_lock(&lazy->definitions->mutex);
  definition_t *definition = (definition_t *)tr_retain((tr_object_t *)find_locked(lazy->definitions, name));
  tr_unlock(&lazy->definitions->mutex);
  if (!definition) return NULL;
  Tensorflow__FunctionDefLibrary *copy;
  tr_status_t status = tr_message_unpack(&tensorflow__function_def_library__descriptor,
                                         tr_buf_str(&definition->library), lazy->arena, &copy);
  if (!status)
    status = tr_constants_attach(&definition->constants, &(Tensorflow__GraphDef){.library = copy}, lazy->arena);
  tr_release(&definition->object);
  lazy->library.find_more = NULL;  // Adding looks up the new names, which must not recurse.
  if (!status) status = tr_library_add(&lazy->library, lazy->arena, copy);
  const tr_op_t *function = tr_library_find(library, name);
  lazy->library.find_more = load;
  tr_status_keep_first(&lazy->failure, status);
  return function;
}

void tr_lazy_library_init(tr_lazy_library_t *library, tr_definitions_t *definitions, tr_arena_t *arena) {
  *library = (tr_lazy_library_t){.library.find_more = load, .definitions = definitions, .arena = arena};
}
