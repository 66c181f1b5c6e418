// Prints columns that line up. Start from a zeroed table.
#pragma once

#include "base/buf.h"

typedef struct {
  tr_buf_t cells;  // Each ends with a tab, or with a line break if it is its row's last.
} tr_table_text_t;

// A row has at most 16 cells. Control characters are escaped. The last cell of a row may be as long as it likes, and
// widens no column.
TR_PRINTF(2, 3) void tr_cell(tr_table_text_t *table, const char *format, ...);
void tr_end_row(tr_table_text_t *table);

// A row of the headings in `names`, which has a comma between them.
void tr_heading_row(tr_table_text_t *table, const char *names);

// Prints to standard output with `indent` before each line, and empties the table.
tr_status_t tr_table_print(tr_table_text_t *table, const char *indent);

// Three digits and a unit, as in "1.5 MiB" and "12.3 ms".
typedef struct {
  char text[32];
} tr_quantity_t;

tr_quantity_t tr_format_bytes(uint64_t bytes);
tr_quantity_t tr_format_seconds(double seconds);
