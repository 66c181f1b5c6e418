// The functions that are registered in a context. Start from a zeroed one. Thread-safe.
//
// A client registers every function on every task, so they are kept as bytes and read only when they are compiled.
#pragma once

#include "base/sync.h"
#include "base/table.h"
#include "graph/library.h"
#include "proto/eager.pb-c.h"

typedef struct {
  tr_mutex_t mutex;  // Guards the rest.
  tr_table_t by_name;
  uint64_t last_serial;
} tr_definitions_t;

void tr_definitions_clear(tr_definitions_t *definitions);
size_t tr_definitions_count(tr_definitions_t *definitions);

// The same definition again is OK. The functions of the request's library are seen only by its own.
tr_status_t tr_definitions_add(tr_definitions_t *definitions, Tensorflow__Eager__RegisterFunctionOp *request);

// A serial tells a definition from all others, also from former ones of the same name. It is zero for no definition.
uint64_t tr_definitions_find_serial(tr_definitions_t *definitions, const char *name);
tr_status_t tr_definitions_remove(tr_definitions_t *definitions, const char *name, uint64_t *out_serial);

// A library for one compilation, which copies definitions into its arena as the graph names them.
typedef struct {
  tr_library_t library;
  tr_definitions_t *definitions;
  tr_arena_t *arena;
  tr_status_t failure;  // Why a function that is registered could not be found. It is the caller's to take.
} tr_borrowed_library_t;

void tr_borrowed_library_init(tr_borrowed_library_t *library, tr_definitions_t *definitions, tr_arena_t *arena);
