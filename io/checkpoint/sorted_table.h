// LevelDB's table format, which a checkpoint's index has: blocks of sorted keys and their values, each with a
// checksum, then a block that lists those blocks, then a footer.
#pragma once

#include "base/arena.h"
#include "base/buf.h"

typedef struct {
  tr_str_t key;
  tr_str_t value;
} tr_sorted_row_t;

typedef TR_VECTOR(tr_sorted_row_t) tr_sorted_rows_t;

// Orders keys by their bytes.
int tr_key_compare(tr_str_t a, tr_str_t b);

// The rows lie in `bytes` and in `arena`, which is guarded.
tr_status_t tr_sorted_table_parse(tr_str_t bytes, tr_arena_t *arena, tr_sorted_rows_t *out_rows);

// `rows` are in order, and `out_bytes` is empty.
void tr_sorted_table_build(const tr_sorted_rows_t *rows, tr_buf_t *out_bytes);
