// Examples from protobuf's JSON form to its binary form. As in TensorFlow, features keep their order and numbers are
// not packed.
#include <jansson.h>
#include <math.h>

#include "kernels/parsing/family.h"
#include "kernels/parsing/feature.h"
#include "kernels/strings/base64.h"
#include "kernels/strings/each.h"
#include "kernels/strings/numbers.h"

typedef tr_status_t encode_fn(json_t *json, tr_buf_t *out);

typedef struct {
  const char *name;
  const char *json_name;
  int number;  // 0 if `encode` writes the tags itself.
  encode_fn *encode;
} field_t;

static tr_status_t encode_nested(int number, encode_fn *encode, json_t *json, tr_buf_t *out) {
  TR_AUTO_BUF nested = {0};
  TR_TRY(encode(json, &nested));
  tr_wire_write_bytes(out, number, tr_buf_str(&nested));
  return tr_buf_status(&nested);
}

// Each of these messages has at most one of its `count` fields.
static tr_status_t encode_message(json_t *json, const field_t *fields, int count, tr_buf_t *out) {
  TR_REQUIRE(json_is_object(json), "expected an object with a field such as \"%s\"", fields->json_name);
  bool has_field = false;
  const char *name;
  json_t *value;
  json_object_foreach(json, name, value) {
    const field_t *field = fields;
    while (field < fields + count && strcmp(name, field->name) != 0 && strcmp(name, field->json_name) != 0) field++;
    TR_REQUIRE(field < fields + count, "there is no field \"%s\" here", name);
    if (json_is_null(value)) continue;
    TR_REQUIRE(!has_field, "\"%s\" is a second list in one feature", name);
    has_field = true;
    TR_TRY(field->number ? encode_nested(field->number, field->encode, value, out) : field->encode(value, out));
  }
  return TR_OK;
}

static tr_str_t text_of(const json_t *json) {
  return json_is_string(json) ? (tr_str_t){json_string_value(json), json_string_length(json)} : tr_str("");
}

static tr_status_t encode_bytes(json_t *json, tr_buf_t *out) {
  tr_str_t text = text_of(json);
  TR_REQUIRE(json_is_string(json) && tr_base64_decode(text, strpbrk(text.data, "-_"), out), "bytes must be in base64");
  return TR_OK;
}

static tr_status_t encode_float(json_t *json, tr_buf_t *out) {
  tr_tensor_t number = tr_tensor_scalar(TR_FLOAT, &(float){(float)json_number_value(json)});
  TR_REQUIRE(json_is_number(json) ? isfinite(tr_tensor_real(&number, 0)) : tr_parse_number(text_of(json), &number, 0),
             "a value is not a float");
  tr_wire_write_tag(out, 1, TR_WIRE_32_BITS);
  tr_buf_append(out, tr_tensor_data(&number), sizeof(float));
  return TR_OK;
}

static tr_status_t encode_int64(json_t *json, tr_buf_t *out) {
  double real = json_real_value(json);
  bool is_whole = json_is_real(json) && real == trunc(real) && fabs(real) < 0x1p63;
  tr_tensor_t number = tr_tensor_scalar(TR_INT64, &(int64_t){is_whole ? (int64_t)real : json_integer_value(json)});
  TR_REQUIRE(is_whole || json_is_integer(json) || tr_parse_number(text_of(json), &number, 0),
             "a value is not an int64");
  tr_wire_write_tag(out, 1, TR_WIRE_VARINT);
  tr_wire_write_varint(out, (uint64_t)tr_tensor_int(&number, 0));
  return TR_OK;
}

static tr_status_t encode_string(json_t *json, tr_buf_t *out) { return encode_nested(1, encode_bytes, json, out); }

// One value may stand for a list of it.
static tr_status_t encode_each(json_t *json, encode_fn *encode, tr_buf_t *out) {
  if (!json_is_array(json)) return encode(json, out);
  for (size_t i = 0; i < json_array_size(json); i++) TR_TRY(encode(json_array_get(json, i), out));
  return TR_OK;
}

static tr_status_t encode_strings(json_t *json, tr_buf_t *out) { return encode_each(json, encode_string, out); }
static tr_status_t encode_floats(json_t *json, tr_buf_t *out) { return encode_each(json, encode_float, out); }
static tr_status_t encode_int64s(json_t *json, tr_buf_t *out) { return encode_each(json, encode_int64, out); }

static tr_status_t encode_bytes_list(json_t *json, tr_buf_t *out) {
  return encode_message(json, &(field_t){"value", "value", 0, encode_strings}, 1, out);
}

static tr_status_t encode_float_list(json_t *json, tr_buf_t *out) {
  return encode_message(json, &(field_t){"value", "value", 0, encode_floats}, 1, out);
}

static tr_status_t encode_int64_list(json_t *json, tr_buf_t *out) {
  return encode_message(json, &(field_t){"value", "value", 0, encode_int64s}, 1, out);
}

static tr_status_t encode_feature(json_t *json, tr_buf_t *out) {
  static const field_t fields[] = {{"bytes_list", "bytesList", TR_BYTES_LIST, encode_bytes_list},
                                   {"float_list", "floatList", TR_FLOAT_LIST, encode_float_list},
                                   {"int64_list", "int64List", TR_INT64_LIST, encode_int64_list}};
  return encode_message(json, fields, TR_COUNT_OF(fields), out);
}

static tr_status_t encode_map(json_t *json, tr_buf_t *out) {
  TR_REQUIRE(json_is_object(json), "\"feature\" must be an object");
  TR_AUTO_BUF entry = {0};
  const char *key;
  json_t *feature;
  json_object_foreach(json, key, feature) {
    entry.size = 0;
    tr_wire_write_bytes(&entry, 1, tr_str(key));
    TR_TRY(tr_status_annotate(encode_nested(2, encode_feature, feature, &entry), "feature '%s'", key));
    tr_wire_write_bytes(out, 1, tr_buf_str(&entry));
  }
  return tr_buf_status(&entry);
}

static tr_status_t encode_features(json_t *json, tr_buf_t *out) {
  return encode_message(json, &(field_t){"feature", "feature", 0, encode_map}, 1, out);
}

static tr_status_t encode_example(TR_UNUSED const void *context, tr_str_t text, tr_buf_t *out) {
  json_error_t error;
  json_t *json = json_loadb(text.data, text.size, JSON_REJECT_DUPLICATES, &error);
  TR_REQUIRE(json, "Error while parsing JSON at line %d, column %d: %s", error.line, error.column, error.text);
  tr_status_t status = encode_message(json, &(field_t){"features", "features", 1, encode_features}, 1, out);
  json_decref(json);
  return tr_status_annotate(status, "Error while parsing JSON");
}

static double json_work(const tr_call_t *call) { return 10 * tr_string_work(call); }

const tr_kernel_def_t tr_json_kernels[] = {
    {"DecodeJSONExample(json_examples: string) -> (binary_examples: string)", &(const tr_rewriter_t){encode_example},
     .compute = tr_rewriter_compute, .work = json_work},
    {0},
};
