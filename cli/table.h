// Prints columns that line up. Start from a zeroed table.
#pragma once

#include "base/buf.h"

typedef struct {
  tr_buf_t cells;  // Each cell ends with a tab, except that the last cell of a row ends with a line break.
} tr_table_text_t;

// Adds a cell to the present row, which may have at most 16. Control characters are escaped. The last cell of a row may
// have any length, and does not widen its column.
TR_PRINTF(2, 3) void tr_cell(tr_table_text_t *table, const char *format, ...);
void tr_end_row(tr_table_text_t *table);

// Adds a row of headings. They are separated by commas in `names`.
void tr_heading_row(tr_table_text_t *table, const char *names);

// Prints to standard output with `indent` before each line, and empties the table.
tr_status_t tr_table_print(tr_table_text_t *table, const char *indent);

// A number formatted with three digits and a unit, as in "1.5 MiB" and "12.3 ms".
typedef struct {
  char text[32];
} tr_quantity_t;

tr_quantity_t tr_format_bytes(uint64_t bytes);
tr_quantity_t tr_format_seconds(double seconds);
