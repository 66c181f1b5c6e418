#include "cli/table.h"

#include <stdarg.h>
#include <stdio.h>
#include <utf8proc.h>

#include "monitor/text.h"

enum { MAX_COLUMNS = 16, MAX_CELL_SIZE = 1024, GAP = 2 };

void tr_cell(tr_table_text_t *table, const char *format, ...) {
  char text[MAX_CELL_SIZE];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(text, sizeof text, format, arguments);
  va_end(arguments);
  tr_buf_append_escaped(&table->cells, tr_str(text));
  tr_buf_append(&table->cells, "\t", 1);
}

void tr_end_row(tr_table_text_t *table) {
  tr_buf_t *cells = &table->cells;
  while (cells->size && cells->data[cells->size - 1] == '\t') cells->size--;
  tr_buf_append(cells, "\n", 1);
}

void tr_heading_row(tr_table_text_t *table, const char *names) {
  for (tr_str_t rest = tr_str(names); rest.size;) {
    tr_str_t name = tr_str_split(&rest, ',');
    tr_cell(table, "%.*s", TR_STR_ARGS(name));
  }
  tr_end_row(table);
}

// Returns how many columns of a terminal the text takes. The text is valid UTF-8.
static int width_of(tr_str_t text) {
  int width = 0;
  utf8proc_int32_t character;
  for (size_t offset = 0; offset < text.size; width += utf8proc_charwidth(character))
    offset += (size_t)utf8proc_iterate((const uint8_t *)text.data + offset, -1, &character);
  return width;
}

static void lay_out(tr_str_t rows, const char *indent, bool prints, int *widths) {
  while (rows.size) {
    tr_str_t row = tr_str_split(&rows, '\n');
    if (prints) fputs(indent, stdout);
    for (int column = 0; row.size && column < MAX_COLUMNS; column++) {
      tr_str_t cell = tr_str_split(&row, '\t');
      int width = width_of(cell);
      if (row.size) widths[column] = TR_MAX(widths[column], width);
      if (prints) printf("%.*s%*s", TR_STR_ARGS(cell), row.size ? widths[column] - width + GAP : 0, "");
    }
    if (prints) putchar('\n');
  }
}

tr_status_t tr_table_print(tr_table_text_t *table, const char *indent) {
  TR_AUTO_BUF cells = table->cells;
  *table = (tr_table_text_t){0};
  TR_TRY(tr_buf_status(&cells));
  int widths[MAX_COLUMNS] = {0};
  lay_out(tr_buf_str(&cells), indent, false, widths);
  lay_out(tr_buf_str(&cells), indent, true, widths);
  return TR_OK;
}

typedef struct {
  double size;
  const char *name;
} unit_t;

static tr_quantity_t format_in(double value, const unit_t *unit) {
  while (unit[1].name && value >= unit[1].size) unit++;
  value /= unit->size;
  tr_quantity_t quantity;
  snprintf(quantity.text, sizeof quantity.text, value < 100 ? "%.3g %s" : "%.0f %s", value, unit->name);
  return quantity;
}

tr_quantity_t tr_format_bytes(uint64_t bytes) {
  static const unit_t units[] = {{1, "B"},        {0x1p10, "KiB"}, {0x1p20, "MiB"},
                                 {0x1p30, "GiB"}, {0x1p40, "TiB"}, {0, NULL}};
  return format_in((double)bytes, units);
}

tr_quantity_t tr_format_seconds(double seconds) {
  static const unit_t units[] = {{1e-6, "us"}, {1e-3, "ms"}, {1, "s"}, {60, "min"},
                                 {3600, "h"},  {86400, "d"}, {0, NULL}};
  return format_in(seconds, units);
}
