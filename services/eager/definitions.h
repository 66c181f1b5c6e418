// The FunctionDefs that are registered in a context. Thread-safe.
//
// A client registers every function on every task, though a task runs few of them. So a definition is kept as bytes,
// and is parsed only when it is compiled.
#pragma once

#include "base/sync.h"
#include "base/table.h"
#include "device/constants.h"
#include "graph/library.h"
#include "proto/eager.pb-c.h"

// Start from a zeroed struct. The fields are private.
typedef struct {
  tr_mutex_t mutex;  // Guards the other fields.
  tr_table_t by_name;
  uint64_t last_serial;
} tr_definitions_t;

void tr_definitions_clear(tr_definitions_t *definitions);
size_t tr_definitions_count(tr_definitions_t *definitions);

// Registering the same definition again is OK, but another definition under the same name is not. The functions in the
// request's library are visible only to the request's own function.
// The contents of the request's large constants are moved to `pool`.
tr_status_t tr_definitions_add(tr_definitions_t *definitions, tr_constants_t *pool,
                               Tensorflow__Eager__RegisterFunctionOp *request);

// Returns the definition's serial number, or zero if the name is not registered. A serial number tells a definition
// from all others, including former ones with the same name.
uint64_t tr_definitions_find_serial(tr_definitions_t *definitions, const char *name);

// Gives the serial number of the definition that was removed.
tr_status_t tr_definitions_remove(tr_definitions_t *definitions, const char *name, uint64_t *out_serial);

// The function library of one compilation. It parses a definition into its arena when the graph first names it.
typedef struct {
  tr_library_t library;
  tr_definitions_t *definitions;
  tr_arena_t *arena;
  tr_status_t failure;  // Why a registered function could not be loaded. The caller must take or free this.
} tr_lazy_library_t;

void tr_lazy_library_init(tr_lazy_library_t *library, tr_definitions_t *definitions, tr_arena_t *arena);
