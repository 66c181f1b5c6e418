// The forms are 3, 0.5, true, SAME, float, [?, 2], a function's name, a tensor's literal, and lists of these.
#include "api/attr_text.h"

#include "graph/model/node_defs.h"
#include "proto/scanner.h"
#include "tensor/literal.h"
#include "tensor/proto.h"

typedef struct {
  tr_arena_t *arena;
  tr_scanner_t scanner;
} parser_t;

// Call this in a loop after a '['. It returns whether an item follows. Syntax errors are left to the item's parser.
static bool next_item(tr_scanner_t *scanner) {
  tr_scan_accept(scanner, ',');
  return !tr_scan_accept(scanner, ']');
}

static tr_status_t parse_shape(parser_t *parser, Tensorflow__TensorShapeProto **out_shape) {
  tr_scanner_t *scanner = &parser->scanner;
  int64_t dims[TR_MAX_RANK];
  tr_shape_t shape = TR_UNKNOWN_SHAPE;
  if (!tr_scan_accept(scanner, '?')) {
    TR_TRY(tr_scan_expect(scanner, '['));
    for (shape = (tr_shape_t){0, dims}; next_item(scanner); shape.rank++) {
      TR_REQUIRE(shape.rank < TR_MAX_RANK, "a shape has at most %d dimensions", TR_MAX_RANK);
      dims[shape.rank] = -1;
      if (!tr_scan_accept(scanner, '?')) TR_TRY(tr_scan_integer(scanner, -1, INT64_MAX, (uint64_t *)&dims[shape.rank]));
    }
  }
  *out_shape = tr_shape_to_proto(shape, parser->arena);
  return TR_OK;
}

static tr_status_t parse_word_or_string(parser_t *parser, tr_str_t *out_text) {
  TR_AUTO_BUF quoted = {0};
  tr_str_t text;
  if (tr_scan_is_at_string(&parser->scanner)) {
    TR_TRY(tr_scan_string(&parser->scanner, &quoted));
    text = tr_buf_str(&quoted);
  } else if (!(text = tr_scan_word(&parser->scanner)).size) {
    return tr_scan_expected(&parser->scanner, "a word or a quoted string");
  }
  *out_text = (tr_str_t){tr_arena_strdup(parser->arena, text), text.size};
  return TR_OK;
}

static tr_status_t set_from_text(tr_arena_t *arena, tr_attr_kind_t kind, tr_str_t text, tr_attr_t *value) {
  if (kind == TR_ATTR_KIND(S)) {
    value->s = tr_bytes_of_str(text);
  } else if (kind == TR_ATTR_KIND(FUNC)) {
    value->func = tr_message_new(&tensorflow__name_attr_list__descriptor, arena);
    value->func->name = (char *)text.data;
  } else {
    value->type = (Tensorflow__DataType)tr_dtype_named(text);
    TR_REQUIRE(value->type, "'%s' is no dtype, such as float, double or int32", text.data);
  }
  return TR_OK;
}

static tr_status_t parse_item(parser_t *parser, tr_attr_kind_t kind, tr_attr_t *value) {
  tr_scanner_t *scanner = &parser->scanner;
  double real = 0;
  bool truth = false;
  tr_str_t text = {0};
  switch (kind) {
    case TR_ATTR_KIND(I): return tr_scan_integer(scanner, INT64_MIN, INT64_MAX, (uint64_t *)&value->i);
    case TR_ATTR_KIND(SHAPE): return parse_shape(parser, &value->shape);
    case TR_ATTR_KIND(TENSOR): return tr_invalid("a list of tensors cannot be written as text");
    case TR_ATTR_KIND(F):
      TR_TRY(tr_scan_real(scanner, &real));
      value->f = (float)real;
      return TR_OK;
    case TR_ATTR_KIND(B):
      TR_TRY(tr_scan_bool(scanner, &truth));
      value->b = truth;
      return TR_OK;
    default: TR_TRY(parse_word_or_string(parser, &text)); return set_from_text(parser->arena, kind, text, value);
  }
}

#define COLLECT(field)                                                   \
  list->field = tr_arena_alloc_array(arena, count, sizeof *list->field); \
  while (list->n_##field < count) {                                      \
    list->field[list->n_##field] = items[list->n_##field].field;         \
    list->n_##field++;                                                   \
  }

static void collect(tr_arena_t *arena, tr_attr_kind_t kind, const tr_attr_t *items, size_t count,
                    tr_attr_list_t *list) {
  switch (kind) {
    case TR_ATTR_KIND(I): COLLECT(i) break;
    case TR_ATTR_KIND(F): COLLECT(f) break;
    case TR_ATTR_KIND(B): COLLECT(b) break;
    case TR_ATTR_KIND(S): COLLECT(s) break;
    case TR_ATTR_KIND(TYPE): COLLECT(type) break;
    case TR_ATTR_KIND(SHAPE): COLLECT(shape) break;
    default: COLLECT(func) break;
  }
}

static tr_status_t parse_list(parser_t *parser, tr_attr_kind_t kind, tr_attr_list_t *list) {
  TR_TRY(tr_scan_expect(&parser->scanner, '['));
  TR_VECTOR(tr_attr_t) items = {0};
  while (next_item(&parser->scanner)) {
    tr_attr_t item = TENSORFLOW__ATTR_VALUE__INIT;
    TR_TRY(parse_item(parser, kind, &item));
    TR_PUSH(parser->arena, &items, item);
  }
  collect(parser->arena, kind, items.items, (size_t)items.count, list);
  return TR_OK;
}

static tr_status_t parse_tensor(tr_arena_t *arena, const char *text, tr_dtype_t dtype, tr_attr_t *value) {
  TR_REQUIRE(dtype, "a tensor needs the attr 'dtype'");
  TR_AUTO_TENSOR tensor = {0};
  TR_TRY(tr_literal_parse(tr_str(text), dtype, &tensor));
  return tr_tensor_copy_to_proto(&tensor, arena, &value->tensor);
}

tr_status_t tr_attr_parse(tr_arena_t *arena, const tr_attr_def_t *def, const char *text, tr_dtype_t tensor_dtype,
                          tr_attr_t *value) {
  parser_t parser = {arena, tr_scanner(tr_str(text))};
  if (def->is_list) {
    TR_TRY(parse_list(&parser, def->kind, value->list));
  } else if (def->kind == TR_ATTR_KIND(TENSOR)) {
    return parse_tensor(arena, text, tensor_dtype, value);
  } else if (def->kind == TR_ATTR_KIND(S) || def->kind == TR_ATTR_KIND(FUNC)) {
    return set_from_text(arena, def->kind, tr_str(tr_arena_strdup(arena, tr_str(text))), value);
  } else {
    TR_TRY(parse_item(&parser, def->kind, value));
  }
  return tr_scan_peek(&parser.scanner) == TR_SCAN_END ? TR_OK : tr_scan_expected(&parser.scanner, "the end");
}
