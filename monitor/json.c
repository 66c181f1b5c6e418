#include "monitor/json.h"

#include <inttypes.h>
#include <math.h>
#include <sodium.h>

#include "base/alloc.h"
#include "monitor/text.h"
#include "proto/message.h"

static json_t *of_message(const ProtobufCMessage *message);

static json_t *of_real(double value) {
  if (isfinite(value)) return json_real(value);
  return json_string(isnan(value) ? "NaN" : value > 0 ? "Infinity" : "-Infinity");
}

static json_t *of_unsigned(uint64_t value, bool is_id) {
  return is_id || value > INT64_MAX ? json_sprintf("%" PRIu64, value) : json_integer((json_int_t)value);
}

static json_t *of_enum(const ProtobufCEnumDescriptor *type, int number) {
  const ProtobufCEnumValue *value = protobuf_c_enum_descriptor_get_value(type, number);
  return value ? json_string(value->name) : json_integer(number);
}

static json_t *of_bytes(const ProtobufCBinaryData *bytes) {
  size_t size = sodium_base64_encoded_len(bytes->len, sodium_base64_VARIANT_ORIGINAL);
  TR_AUTO_FREE char *text = tr_alloc(size);
  if (text) sodium_bin2base64(text, size, bytes->data, bytes->len, sodium_base64_VARIANT_ORIGINAL);
  return json_string(text);
}

static const void *advance(const char **cursor, size_t size) { return (*cursor += size) - size; }
#define TAKE(type) (*(type const *)advance(cursor, sizeof(type)))

static json_t *take_value(const ProtobufCFieldDescriptor *field, const char **cursor) {
  switch (field->type) {
    case PROTOBUF_C_TYPE_INT32:
    case PROTOBUF_C_TYPE_SINT32:
    case PROTOBUF_C_TYPE_SFIXED32: return json_integer(TAKE(int32_t));
    case PROTOBUF_C_TYPE_UINT32:
    case PROTOBUF_C_TYPE_FIXED32: return json_integer(TAKE(uint32_t));
    case PROTOBUF_C_TYPE_UINT64: return of_unsigned(TAKE(uint64_t), false);
    case PROTOBUF_C_TYPE_FIXED64: return of_unsigned(TAKE(uint64_t), true);
    case PROTOBUF_C_TYPE_FLOAT: return of_real(TAKE(float));
    case PROTOBUF_C_TYPE_DOUBLE: return of_real(TAKE(double));
    case PROTOBUF_C_TYPE_BOOL: return json_boolean(TAKE(protobuf_c_boolean));
    case PROTOBUF_C_TYPE_ENUM: return of_enum(field->descriptor, TAKE(int));
    case PROTOBUF_C_TYPE_STRING: return tr_json_string(TAKE(char *));
    case PROTOBUF_C_TYPE_BYTES: return of_bytes(&TAKE(ProtobufCBinaryData));
    case PROTOBUF_C_TYPE_MESSAGE: return of_message(TAKE(ProtobufCMessage *));
    default: return json_integer(TAKE(int64_t));
  }
}

static json_t *of_field(const ProtobufCFieldDescriptor *field, const char *message) {
  if (field->label != PROTOBUF_C_LABEL_REPEATED) return take_value(field, &(const char *){message + field->offset});
  const char *items = *(char *const *)(message + field->offset);
  json_auto_t *array = json_array();
  for (size_t i = 0; i < *(const size_t *)(message + field->quantifier_offset); i++) {
    if (json_array_append_new(array, take_value(field, &items)) != 0) return NULL;
  }
  return json_incref(array);
}

static bool is_present(const ProtobufCFieldDescriptor *field, const char *message) {
  if (field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF)
    return *(const uint32_t *)(message + field->quantifier_offset) == field->id;
  return field->type != PROTOBUF_C_TYPE_MESSAGE || field->label == PROTOBUF_C_LABEL_REPEATED ||
         *(void *const *)(message + field->offset);
}

static json_t *of_message(const ProtobufCMessage *message) {
  json_auto_t *object = json_object();
  for (unsigned i = 0; i < message->descriptor->n_fields; i++) {
    const ProtobufCFieldDescriptor *field = &message->descriptor->fields[i];
    if (!is_present(field, (const char *)message)) continue;
    if (json_object_set_new(object, field->name, of_field(field, (const char *)message)) != 0) return NULL;
  }
  return json_incref(object);
}

void tr_message_to_json(const void *message, tr_buf_t *out_text) {
  tr_buf_append_json(out_text, of_message(message));
  tr_buf_append(out_text, "\n", 1);
}
