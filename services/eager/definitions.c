#include "services/eager/definitions.h"

#include "base/alloc.h"
#include "base/object.h"
#include "proto/canonical.h"
#include "proto/message.h"

// Reference-counted and immutable.
typedef struct {
  tr_object_t object;
  tr_entry_t entry;
  uint64_t serial;
  tr_buf_t library;  // A FunctionDefLibrary whose first function is this one.
  size_t own_size;   // The number of bytes at the start of `library` that encode that function.
  char name[];
} definition_t;

static void destroy(tr_object_t *object) {
  tr_buf_deinit(&((definition_t *)object)->library);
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

static tr_str_t own_bytes(const definition_t *definition) {
  return (tr_str_t){definition->library.data, definition->own_size};
}

// Consumes `fresh`.
static tr_status_t insert(tr_definitions_t *definitions, definition_t *fresh) {
  tr_status_t status = tr_buf_status(&fresh->library);
  tr_lock(&definitions->mutex);
  const definition_t *present = find_locked(definitions, fresh->name);
  if (!status && !present) {
    fresh->serial = ++definitions->last_serial;
    tr_retain(&fresh->object);
    tr_table_insert(&definitions->by_name, &fresh->entry, tr_str_hash(tr_str(fresh->name)));
  } else if (!status && !tr_str_equal(own_bytes(present), own_bytes(fresh))) {
    status = tr_invalid("function '%s' is already registered with another definition", fresh->name);
  }
  tr_unlock(&definitions->mutex);
  tr_release(&fresh->object);
  return status;
}

tr_status_t tr_definitions_add(tr_definitions_t *definitions, Tensorflow__Eager__RegisterFunctionOp *request) {
  static const tr_class_t type = {"definition", destroy};
  const Tensorflow__FunctionDef *def = request->function_def;
  TR_REQUIRE(def && def->signature && *def->signature->name, "the function to register has no name");
  size_t name_size = strlen(def->signature->name) + 1;
  definition_t *definition = tr_alloc_array(1, sizeof *definition + name_size);
  if (!definition) return tr_out_of_memory();
  tr_object_init(&definition->object, &type);
  memcpy(definition->name, def->signature->name, name_size);
  Tensorflow__FunctionDefLibrary own = TENSORFLOW__FUNCTION_DEF_LIBRARY__INIT;
  own.function = &request->function_def;
  own.n_function = 1;
  tr_message_pack_canonical(&own, &definition->library);
  definition->own_size = definition->library.size;
  if (request->library) tr_message_pack(request->library, &definition->library);
  return insert(definitions, definition);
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
