#include "proto/text_format.h"

#include "proto/scanner.h"

enum { MAX_NAME_SIZE = 128 };

typedef struct {
  tr_scanner_t scanner;
  tr_buf_t string;
  tr_arena_t *arena;
  int depth;
  const ProtobufCMessageDescriptor *root_type;
  ProtobufCMessage *root;
} parser_t;

// In all of these, a NULL field or message is one whose contents are dropped.
static tr_status_t parse_fields(parser_t *parser, ProtobufCMessage *message, int closer);

static size_t value_size(ProtobufCType type) {
  switch (type) {
    case PROTOBUF_C_TYPE_INT64:
    case PROTOBUF_C_TYPE_SINT64:
    case PROTOBUF_C_TYPE_SFIXED64:
    case PROTOBUF_C_TYPE_UINT64:
    case PROTOBUF_C_TYPE_FIXED64:
    case PROTOBUF_C_TYPE_DOUBLE: return sizeof(uint64_t);
    case PROTOBUF_C_TYPE_STRING:
    case PROTOBUF_C_TYPE_MESSAGE: return sizeof(void *);
    case PROTOBUF_C_TYPE_BYTES: return sizeof(ProtobufCBinaryData);
    default: return sizeof(uint32_t);
  }
}

// Where the field's next value goes. A list doubles whenever its length is a power of two.
static void *add_value(parser_t *parser, ProtobufCMessage *message, const ProtobufCFieldDescriptor *field) {
  void *member = (char *)message + field->offset;
  if (field->label != PROTOBUF_C_LABEL_REPEATED) return member;
  size_t *count = (size_t *)((char *)message + field->quantifier_offset);
  char **items = member;
  size_t size = value_size(field->type);
  if ((*count & (*count - 1)) == 0) {
    char *larger = tr_arena_alloc_array(parser->arena, TR_MAX(2 * *count, 1), size);
    if (*count) memcpy(larger, *items, *count * size);
    *items = larger;
  }
  return *items + (*count)++ * size;
}

// False for a word that is too long to be any name.
static bool copy_name(tr_str_t word, char out_name[MAX_NAME_SIZE]) {
  if (word.size >= MAX_NAME_SIZE) return false;
  *(char *)mempcpy(out_name, word.data, word.size) = 0;
  return true;
}

static tr_status_t parse_int32(tr_scanner_t *scanner, int64_t min, uint64_t max, uint32_t *out_bits) {
  uint64_t bits = 0;
  TR_TRY(tr_scan_integer(scanner, min, max, &bits));
  *out_bits = (uint32_t)bits;
  return TR_OK;
}

static tr_status_t parse_enum(tr_scanner_t *scanner, const ProtobufCEnumDescriptor *type, uint32_t *out_bits) {
  int next = tr_scan_peek(scanner);
  if (next == '-' || (next >= '0' && next <= '9')) return parse_int32(scanner, INT32_MIN, INT32_MAX, out_bits);
  char name[MAX_NAME_SIZE];
  const ProtobufCEnumValue *value =
      copy_name(tr_scan_word(scanner), name) ? protobuf_c_enum_descriptor_get_value_by_name(type, name) : NULL;
  if (!value) return tr_status_annotate(tr_scan_expected(scanner, "one of its values"), "%s", type->short_name);
  *out_bits = (uint32_t)value->value;
  return TR_OK;
}

static tr_status_t parse_string(parser_t *parser, const ProtobufCFieldDescriptor *field, void *out_value) {
  TR_TRY(tr_scan_string(&parser->scanner, &parser->string));
  tr_str_t text = tr_buf_str(&parser->string);
  char *copy = tr_arena_strdup(parser->arena, text);
  if (field->type == PROTOBUF_C_TYPE_BYTES) {
    *(ProtobufCBinaryData *)out_value = tr_bytes_of_str((tr_str_t){copy, text.size});
    return TR_OK;
  }
  TR_REQUIRE(strlen(copy) == text.size, "field '%s' cannot hold a zero byte", field->name);
  *(char **)out_value = copy;
  return TR_OK;
}

static tr_status_t parse_scalar(parser_t *parser, const ProtobufCFieldDescriptor *field, void *out_value) {
  tr_scanner_t *scanner = &parser->scanner;
  double real = 0;
  bool truth = false;
  switch (field->type) {
    case PROTOBUF_C_TYPE_INT32:
    case PROTOBUF_C_TYPE_SINT32:
    case PROTOBUF_C_TYPE_SFIXED32: return parse_int32(scanner, INT32_MIN, INT32_MAX, out_value);
    case PROTOBUF_C_TYPE_UINT32:
    case PROTOBUF_C_TYPE_FIXED32: return parse_int32(scanner, 0, UINT32_MAX, out_value);
    case PROTOBUF_C_TYPE_INT64:
    case PROTOBUF_C_TYPE_SINT64:
    case PROTOBUF_C_TYPE_SFIXED64: return tr_scan_integer(scanner, INT64_MIN, INT64_MAX, out_value);
    case PROTOBUF_C_TYPE_UINT64:
    case PROTOBUF_C_TYPE_FIXED64: return tr_scan_integer(scanner, 0, UINT64_MAX, out_value);
    case PROTOBUF_C_TYPE_ENUM: return parse_enum(scanner, field->descriptor, out_value);
    case PROTOBUF_C_TYPE_DOUBLE: return tr_scan_real(scanner, out_value);
    case PROTOBUF_C_TYPE_FLOAT:
      TR_TRY(tr_scan_real(scanner, &real));
      *(float *)out_value = (float)real;
      return TR_OK;
    case PROTOBUF_C_TYPE_BOOL:
      TR_TRY(tr_scan_bool(scanner, &truth));
      *(protobuf_c_boolean *)out_value = truth;
      return TR_OK;
    default: return parse_string(parser, field, out_value);
  }
}

static tr_status_t parse_nested(parser_t *parser, ProtobufCMessage *message) {
  tr_scanner_t *scanner = &parser->scanner;
  bool is_angled = tr_scan_accept(scanner, '<');
  if (!is_angled) TR_TRY(tr_scan_expect(scanner, '{'));
  TR_REQUIRE(++parser->depth <= TR_MAX_MESSAGE_DEPTH, "messages are nested more than %d deep", TR_MAX_MESSAGE_DEPTH);
  TR_TRY(parse_fields(parser, message, is_angled ? '>' : '}'));
  parser->depth--;
  return TR_OK;
}

static tr_status_t skip_value(parser_t *parser) {
  tr_scanner_t *scanner = &parser->scanner;
  if (tr_scan_peek(scanner) == '{' || tr_scan_peek(scanner) == '<') return parse_nested(parser, NULL);
  if (tr_scan_is_at_string(scanner)) return tr_scan_string(scanner, &parser->string);
  tr_scan_accept(scanner, '-');
  return tr_scan_word(scanner).size ? TR_OK : tr_scan_expected(scanner, "a value");
}

static tr_status_t parse_value(parser_t *parser, ProtobufCMessage *message, const ProtobufCFieldDescriptor *field) {
  if (!field) return skip_value(parser);
  if (field->type != PROTOBUF_C_TYPE_MESSAGE) return parse_scalar(parser, field, add_value(parser, message, field));
  const ProtobufCMessageDescriptor *type = field->descriptor;
  ProtobufCMessage *nested = tr_message_new(type, parser->arena);
  *(ProtobufCMessage **)add_value(parser, message, field) = nested;
  return parse_nested(parser, type->n_fields ? nested : NULL);
}

// All that follows a field's name.
static tr_status_t parse_values(parser_t *parser, ProtobufCMessage *message, const ProtobufCFieldDescriptor *field) {
  tr_scanner_t *scanner = &parser->scanner;
  bool has_colon = tr_scan_accept(scanner, ':');
  if (!has_colon && field && field->type != PROTOBUF_C_TYPE_MESSAGE) return tr_scan_expected(scanner, "':'");
  if (!tr_scan_accept(scanner, '[')) return parse_value(parser, message, field);
  TR_REQUIRE(!field || field->label == PROTOBUF_C_LABEL_REPEATED, "field '%s' takes one value, not a list",
             field->name);
  if (tr_scan_accept(scanner, ']')) return TR_OK;
  do {
    TR_TRY(parse_value(parser, message, field));
  } while (tr_scan_accept(scanner, ','));
  return tr_scan_accept(scanner, ']') ? TR_OK : tr_scan_expected(scanner, "',' or ']'");
}

// Records that a field is present. `seen` has a flag for each field of the message.
static tr_status_t mark_field(ProtobufCMessage *message, const ProtobufCFieldDescriptor *field, bool *seen) {
  if (field->label == PROTOBUF_C_LABEL_REPEATED) return TR_OK;
  const ProtobufCMessageDescriptor *type = message->descriptor;
  TR_REQUIRE(!seen[field - type->fields], "field '%s' is given twice", field->name);
  seen[field - type->fields] = true;
  if (!field->quantifier_offset) return TR_OK;
  uint32_t *presence = (uint32_t *)((char *)message + field->quantifier_offset);
  TR_REQUIRE(!*presence, "%s cannot have both '%s' and '%s'", type->short_name,
             protobuf_c_message_descriptor_get_field(type, *presence)->name, field->name);
  *presence = field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF ? field->id : 1;
  return TR_OK;
}

// Reads the name of an extension or of the type in an Any, such as [type.googleapis.com/tensorflow.GraphDef].
static tr_status_t read_bracketed_name(tr_scanner_t *scanner, tr_str_t *out_name) {
  do {
    *out_name = tr_scan_word(scanner);
    if (!out_name->size) return tr_scan_expected(scanner, "the name of a type");
  } while (tr_scan_accept(scanner, '/'));
  return tr_scan_expect(scanner, ']');
}

static bool is_any(const ProtobufCMessage *message) { return strcmp(message->descriptor->short_name, "Any") == 0; }

static const ProtobufCFieldDescriptor *find_field_of_type(const ProtobufCMessageDescriptor *type, tr_str_t name) {
  for (const ProtobufCFieldDescriptor *field = type->fields; field < type->fields + type->n_fields; field++) {
    if (field->type != PROTOBUF_C_TYPE_MESSAGE) continue;
    if (tr_str_is(name, ((const ProtobufCMessageDescriptor *)field->descriptor)->name)) return field;
  }
  return NULL;
}

static tr_status_t parse_field(parser_t *parser, ProtobufCMessage *message, bool *seen) {
  tr_scanner_t *scanner = &parser->scanner;
  const ProtobufCFieldDescriptor *field = NULL;
  if ((!message || is_any(message)) && tr_scan_accept(scanner, '[')) {
    tr_str_t type;
    TR_TRY(read_bracketed_name(scanner, &type));
    return parse_values(parser, message, message ? find_field_of_type(message->descriptor, type) : NULL);
  }
  tr_str_t word = tr_scan_word(scanner);
  if (!word.size) return tr_scan_expected(scanner, "the name of a field");
  if (message) {
    char name[MAX_NAME_SIZE];
    if (copy_name(word, name)) field = protobuf_c_message_descriptor_get_field_by_name(message->descriptor, name);
    TR_REQUIRE(field, "%s has no field '%.*s'", message->descriptor->short_name, TR_STR_ARGS(word));
    TR_TRY(mark_field(message, field, seen));
  }
  return parse_values(parser, message, field);
}

static tr_status_t parse_fields(parser_t *parser, ProtobufCMessage *message, int closer) {
  tr_scanner_t *scanner = &parser->scanner;
  size_t opener = scanner->token_start;
  bool seen[message ? message->descriptor->n_fields + 1 : 1];
  memset(seen, 0, sizeof seen);
  while (tr_scan_peek(scanner) != closer) {
    if (tr_scan_peek(scanner) == TR_SCAN_END) {
      scanner->token_start = opener;
      return tr_invalid("this '%c' is never closed", scanner->text.data[opener]);
    }
    TR_TRY(parse_field(parser, message, seen));
    if (!tr_scan_accept(scanner, ',')) tr_scan_accept(scanner, ';');
  }
  scanner->position += closer != TR_SCAN_END;
  return TR_OK;
}

static tr_status_t parse_root(void *context) {
  parser_t *parser = context;
  parser->root = tr_message_new(parser->root_type, parser->arena);
  return tr_scanner_locate(&parser->scanner, parse_fields(parser, parser->root, TR_SCAN_END));
}

tr_status_t tr_message_parse_text(const ProtobufCMessageDescriptor *descriptor, tr_str_t text, tr_arena_t *arena,
                                  void *out_message) {
  parser_t parser = {.scanner = tr_scanner(text), .arena = arena, .root_type = descriptor};
  tr_status_t status = tr_arena_guard(arena, parse_root, &parser);
  tr_buf_deinit(&parser.string);
  if (status) parser.root = NULL;
  memcpy(out_message, &parser.root, sizeof(void *));
  return status;
}
