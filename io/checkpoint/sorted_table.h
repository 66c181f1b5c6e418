// Reads and writes LevelDB's table format, which a checkpoint's index file uses. A table consists of blocks of sorted
// keys with their values, each block with a checksum, then a block that lists those blocks, and then a footer.
#pragma once

#include "base/arena.h"
#include "base/buf.h"

typedef struct {
  tr_str_t key;
  tr_str_t value;
} tr_sorted_row_t;

typedef TR_VECTOR(tr_sorted_row_t) tr_sorted_rows_t;

// Compares keys byte by byte, which is the order of a table.
int tr_key_compare(tr_str_t a, tr_str_t b);

// The rows point into `bytes` and into `arena`, which must be guarded.
tr_status_t tr_sorted_table_parse(tr_str_t bytes, tr_arena_t *arena, tr_sorted_rows_t *out_rows);

// `rows` must be sorted by key, and `out_bytes` must be empty.
void tr_sorted_table_build(const tr_sorted_rows_t *rows, tr_buf_t *out_bytes);
