// Lines of comma-separated values, as RFC 4180 has them.
#include "base/alloc.h"
#include "kernels/parsing/family.h"
#include "kernels/strings/each.h"
#include "kernels/strings/numbers.h"

typedef struct {
  char delimiter;
  bool has_quotes;
  tr_str_t missing_value;
  int64_t *columns;  // The column of each output, or NULL if there is an output for every column.
} csv_t;

static tr_status_t create_csv(const tr_setup_t *setup, void *state) {
  csv_t *csv = state;
  tr_str_t delimiter = tr_attr_string(setup->node, "field_delim");
  TR_REQUIRE(delimiter.size == 1, "field_delim must be one byte, not '%.*s'", TR_STR_ARGS(delimiter));
  csv->delimiter = *delimiter.data;
  csv->has_quotes = tr_attr_bool(setup->node, "use_quote_delim");
  TR_TRY(tr_attr_keep_string(setup->node, "na_value", &csv->missing_value));
  const tr_attr_list_t *columns = tr_attr_list(setup->node, "select_cols");
  if (columns->n_i == 0) return TR_OK;
  TR_REQUIRE(columns->n_i == (size_t)setup->node->output_count, "select_cols must have a column for each output");
  csv->columns = tr_alloc_array(columns->n_i, sizeof(int64_t));
  if (!csv->columns) return tr_out_of_memory();
  for (size_t i = 0; i < columns->n_i; i++) {
    TR_REQUIRE(columns->i[i] > (i ? columns->i[i - 1] : -1), "select_cols must rise, from 0 or more");
    csv->columns[i] = columns->i[i];
  }
  return TR_OK;
}

static void destroy_csv(void *state) {
  tr_kept_string_free(((csv_t *)state)->missing_value);
  tr_free(((csv_t *)state)->columns);
}

// Takes the fields of a record in turn.
typedef struct {
  const csv_t *csv;
  tr_str_t rest;
  bool follows_delimiter;
  char *field;  // Room for the record. The field that was last taken is here, followed by a zero.
} scanner_t;

static bool is_line_break(char byte) { return byte == '\n' || byte == '\r'; }

static tr_status_t scan_plain(scanner_t *scanner, size_t *out_size) {
  size_t size = 0;
  for (tr_str_t rest = scanner->rest; size < rest.size && rest.data[size] != scanner->csv->delimiter; size++) {
    char byte = scanner->field[size] = rest.data[size];
    TR_REQUIRE(!is_line_break(byte) && (byte != '"' || !scanner->csv->has_quotes),
               "a field with quotes or line breaks in it must be in quotes");
  }
  scanner->rest = tr_str_from(scanner->rest, size);
  *out_size = size;
  return TR_OK;
}

static tr_status_t scan_quoted(scanner_t *scanner, size_t *out_size) {
  tr_str_t rest = scanner->rest;
  size_t size = 0;
  for (size_t i = 1; i < rest.size; i++) {
    if (rest.data[i] == '"') {
      if (++i == rest.size || rest.data[i] == scanner->csv->delimiter) {
        scanner->rest = tr_str_from(rest, i);
        *out_size = size;
        return TR_OK;
      }
      TR_REQUIRE(rest.data[i] == '"', "a quote within quotes must be doubled");
    }
    scanner->field[size++] = rest.data[i];
  }
  return tr_invalid("a quote is not closed");
}

// Gives a NULL field after the last.
static tr_status_t next_field(scanner_t *scanner, tr_str_t *out_field) {
  *out_field = (tr_str_t){0};
  bool may_be_empty = scanner->follows_delimiter && scanner->rest.size == 0;
  while (scanner->rest.size && is_line_break(*scanner->rest.data)) scanner->rest = tr_str_from(scanner->rest, 1);
  if (scanner->rest.size == 0 && !may_be_empty) return TR_OK;
  bool is_quoted = scanner->csv->has_quotes && *scanner->rest.data == '"';
  size_t size = 0;
  TR_TRY(is_quoted ? scan_quoted(scanner, &size) : scan_plain(scanner, &size));
  scanner->field[size] = '\0';
  scanner->follows_delimiter = scanner->rest.size > 0;
  scanner->rest = tr_str_from(scanner->rest, scanner->follows_delimiter);
  *out_field = (tr_str_t){scanner->field, size};
  return TR_OK;
}

static tr_status_t store_field(tr_call_t *call, int output_index, int64_t record, tr_str_t field) {
  tr_tensor_t *output = &call->outputs[output_index];
  if (field.size == 0 || tr_str_equal(field, ((const csv_t *)call->state)->missing_value)) {
    const tr_tensor_t *fallback = &call->inputs[1 + output_index];
    TR_REQUIRE(fallback->count, "it is required but missing");
    tr_elements_copy(output->dtype, tr_tensor_element(output, record), tr_tensor_data(fallback), 1);
    return TR_OK;
  }
  if (output->dtype == TR_STRING) return tr_string_store(tr_call_memory(call), output, record, field);
  TR_REQUIRE(tr_parse_number(field, output, record), "'%.200s' is not a valid %s", field.data,
             tr_dtype_name(output->dtype));
  return TR_OK;
}

static tr_status_t decode_record(tr_call_t *call, int64_t record, tr_buf_t *space) {
  const csv_t *csv = call->state;
  tr_str_t text = tr_tensor_string(&call->inputs[0], record);
  space->size = 0;
  scanner_t scanner = {.csv = csv, .rest = text, .field = tr_buf_extend(space, text.size + 1)};
  if (!scanner.field) return tr_out_of_memory();
  int stored = 0;
  int64_t column = 0;
  for (; !csv->columns || stored < call->output_count; column++) {
    tr_str_t field;
    tr_status_t status = next_field(&scanner, &field);
    bool is_wanted = stored < call->output_count && (!csv->columns || csv->columns[stored] == column);
    if (field.data && is_wanted) status = store_field(call, stored++, record, field);
    if (status) return tr_status_annotate(status, "field %" PRId64, column);
    if (!field.data) break;
  }
  TR_REQUIRE(stored == call->output_count && (csv->columns || column == stored),
             "expected %" PRId64 " fields separated by '%c', but there are %" PRId64 " in '%.200s'",
             csv->columns ? csv->columns[call->output_count - 1] + 1 : call->output_count, csv->delimiter, column,
             text.data);
  return TR_OK;
}

static tr_status_t decode_csv(tr_call_t *call) {
  const tr_tensor_t *records = &call->inputs[0];
  for (int i = 0; i < call->output_count; i++) {
    const tr_tensor_t *fallback = &call->inputs[1 + i];
    TR_REQUIRE(fallback->rank <= 1 && fallback->count <= 1, "default %d must be one value or none, but has shape %s", i,
               TR_TENSOR_SHAPE_TEXT(fallback));
    TR_TRY(tr_call_output(call, i, fallback->dtype, tr_tensor_shape(records)));
  }
  TR_AUTO_BUF space = {0};
  for (int64_t i = 0; i < records->count; i++) {
    tr_status_t status = decode_record(call, i, &space);
    if (status) return tr_status_annotate(status, "record %" PRId64, i);
  }
  return TR_OK;
}

static double csv_work(const tr_call_t *call) { return 4 * tr_string_work(call); }

const tr_kernel_def_t tr_csv_kernels[] = {
    {"DecodeCSV(records: string, record_defaults: OUT_TYPE) -> (output: OUT_TYPE)"
     "; OUT_TYPE: list({float, double, int32, int64, string}) >= 1; field_delim: string = ','"
     "; use_quote_delim: bool = true; na_value: string = ''; select_cols: list(int) = []",
     .state_size = sizeof(csv_t), .create = create_csv, .destroy = destroy_csv, .compute = decode_csv,
     .work = csv_work},
    {0},
};
