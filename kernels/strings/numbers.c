// Numbers to and from text.
#include "kernels/strings/numbers.h"

#include <stdio.h>
#include <stdlib.h>

#include "kernels/common/convert.h"
#include "kernels/strings/describe.h"
#include "kernels/strings/each.h"
#include "kernels/strings/family.h"

static bool parse_integer(tr_str_t text, tr_tensor_t *tensor, int64_t index) {
  bool is_negative = *text.data == '-';
  if (is_negative || *text.data == '+') text = tr_str_from(text, 1);
  uint64_t value = 0;
  for (size_t i = 0; i < text.size; i++) {
    unsigned digit = (unsigned)text.data[i] - '0';
    if (digit > 9 || __builtin_mul_overflow(value, 10, &value) || __builtin_add_overflow(value, digit, &value)) {
      return false;
    }
  }
  size_t size = tr_dtype_size(tensor->dtype);
  bool is_signed = tr_dtype_in(tensor->dtype, TR_SIGNED_INTS);
  uint64_t highest = UINT64_MAX >> (64 - 8 * size + is_signed);
  if (text.size == 0 || (is_negative && !is_signed) || value > highest + is_negative) return false;
  if (is_negative) value = -value;
  memcpy(tr_tensor_element(tensor, index), &value, size);
  return true;
}

// A short way for the likes of -12.375. The digits and their scale are both exact doubles, so their quotient is rounded
// correctly. Rounding that again is right for a float too, unless it lies halfway between two.
static bool parse_plain_decimal(tr_str_t text, tr_tensor_t *tensor, int64_t index) {
  enum { MAX_DIGITS = 15, HALFWAY = 1 << 28 };
  bool is_negative = *text.data == '-';
  text = tr_str_from(text, is_negative);
  if (text.size == 0 || text.size > MAX_DIGITS || tr_str_is(text, ".")) return false;
  int64_t digits = 0;
  int64_t scale = 0;
  for (size_t i = 0; i < text.size; i++) {
    unsigned digit = (unsigned)text.data[i] - '0';
    if (digit > 9 && (text.data[i] != '.' || scale)) return false;
    digits = digit > 9 ? digits : digits * 10 + digit;
    scale = digit > 9 ? 1 : scale * 10;
  }
  double value = (double)digits / (double)TR_MAX(scale, 1) * (is_negative ? -1 : 1);
  uint64_t bits;
  memcpy(&bits, &value, sizeof bits);
  if (tensor->dtype == TR_DOUBLE) ((double *)tr_tensor_data(tensor))[index] = value;
  if (tensor->dtype == TR_FLOAT) ((float *)tr_tensor_data(tensor))[index] = (float)value;
  return bits % (2 * HALFWAY) != HALFWAY;
}

bool tr_parse_number(tr_str_t text, tr_tensor_t *tensor, int64_t index) {
  text = tr_str_strip(text);
  if (text.size == 0) return false;
  if (tr_dtype_in(tensor->dtype, TR_INTS)) return parse_integer(text, tensor, index);
  if (parse_plain_decimal(text, tensor, index)) return true;
  char *end;
  if (tensor->dtype == TR_FLOAT) {
    ((float *)tr_tensor_data(tensor))[index] = strtof(text.data, &end);
  } else {
    ((double *)tr_tensor_data(tensor))[index] = strtod(text.data, &end);
  }
  return end == text.data + text.size;
}

static tr_status_t to_number(tr_call_t *call) {
  const tr_tensor_t *input = &call->inputs[0];
  tr_dtype_t dtype = *(tr_dtype_t *)call->state;
  TR_TRY(tr_call_output(call, 0, dtype, tr_tensor_shape(input)));
  for (int64_t i = 0; i < input->count; i++) {
    tr_str_t text = tr_tensor_string(input, i);
    TR_REQUIRE(tr_parse_number(text, &call->outputs[0], i), "could not convert string %" PRId64 " to %s: '%.200s'", i,
               tr_dtype_name(dtype), text.data);
  }
  return TR_OK;
}

typedef struct {
  char format[16];  // For printf. It takes a width, a precision and a value.
  int width;
  int precision;
} notation_t;

static const char *conversion_for(tr_dtype_t dtype, bool is_scientific, bool is_shortest) {
  if (dtype == TR_STRING) return "s";
  if (tr_dtype_in(dtype, TR_INTS)) return tr_dtype_in(dtype, TR_SIGNED_INTS) ? PRId64 : PRIu64;
  if (is_scientific) return "e";
  return is_shortest ? "g" : "f";
}

static tr_status_t create_as_string(const tr_setup_t *setup, void *state) {
  enum { MAX_DIGITS = 1 << 20 };
  const tr_node_t *node = setup->node;
  tr_dtype_t dtype = tr_attr_dtype(node, "T");
  int64_t width = tr_attr_int(node, "width");
  int64_t precision = tr_attr_int(node, "precision");
  bool is_scientific = tr_attr_bool(node, "scientific");
  bool is_shortest = tr_attr_bool(node, "shortest");
  tr_str_t fill = tr_attr_string(node, "fill");
  TR_REQUIRE(tr_dtype_in(dtype, TR_FLOATS | TR_COMPLEXES | TR_DTYPE_BIT(TR_STRING)) ||
                 (precision < 0 && !is_scientific && !is_shortest),
             "precision, scientific and shortest do not apply to %s", tr_dtype_name(dtype));
  TR_REQUIRE(!is_scientific || !is_shortest, "the notation cannot be both scientific and shortest");
  TR_REQUIRE(fill.size == 0 || (fill.size == 1 && memchr(" +-0#", *fill.data, 5)),
             "fill must be empty or one of the characters ' +-0#', not '%.*s'", TR_STR_ARGS(fill));
  TR_REQUIRE(width <= MAX_DIGITS && precision <= MAX_DIGITS, "width and precision must be at most %d", MAX_DIGITS);
  notation_t *notation = state;
  notation->width = (int)TR_MAX(width, 0);
  notation->precision = (int)TR_MAX(precision, -1);
  snprintf(notation->format, sizeof notation->format, "%%%.*s*.*%s", TR_STR_ARGS(fill),
           conversion_for(dtype, is_scientific, is_shortest));
  return TR_OK;
}

static void append_element(const notation_t *notation, const tr_tensor_t *input, int64_t index, tr_buf_t *out) {
  const char *format = notation->format;
  if (tr_dtype_in(input->dtype, TR_INTS)) {
    tr_buf_printf(out, format, notation->width, -1, tr_tensor_int(input, index));
  } else if (tr_dtype_in(input->dtype, TR_FLOATS)) {
    tr_buf_printf(out, format, notation->width, notation->precision, tr_tensor_real(input, index));
  } else if (tr_dtype_in(input->dtype, TR_COMPLEXES)) {
    tr_tensor_t parts = *input;
    parts.dtype = tr_real_dtype(input->dtype);
    for (int i = 0; i < 2; i++) {
      tr_buf_append(out, i ? "," : "(", 1);
      tr_buf_printf(out, format, notation->width, notation->precision, tr_tensor_real(&parts, 2 * index + i));
    }
    tr_buf_append(out, ")", 1);
  } else if (input->dtype == TR_BOOL) {
    tr_buf_printf(out, "%s", tr_tensor_int(input, index) ? "true" : "false");
  } else if (input->dtype == TR_STRING) {
    tr_buf_printf(out, format, notation->width, notation->precision, tr_tensor_string(input, index).data);
  } else {
    tr_describe_variant((const tr_variant_t *)tr_tensor_object(input, index), out);
  }
}

static tr_status_t as_string(tr_call_t *call) {
  const notation_t *notation = call->state;
  tr_tensor_t *input = &call->inputs[0];
  if (input->dtype == TR_STRING && notation->width == 0) return tr_forward_input(call);
  TR_TRY(tr_call_output(call, 0, TR_STRING, tr_tensor_shape(input)));
  TR_AUTO_BUF text = {0};
  for (int64_t i = 0; i < input->count; i++) {
    text.size = 0;
    append_element(notation, input, i, &text);
    TR_TRY(tr_string_store_buf(tr_call_memory(call), &call->outputs[0], i, &text));
  }
  return TR_OK;
}

static double as_string_work(const tr_call_t *call) {
  const notation_t *notation = call->state;
  return tr_string_work(call) * (4 + (notation->width + notation->precision) / 8.0);
}

const tr_kernel_def_t tr_number_text_kernels[] = {
    {"StringToNumber(string_tensor: string) -> (output: out_type)"
     "; out_type: {float, double, int32, int64, uint32, uint64} = float",
     .state_size = sizeof(tr_dtype_t), .create = tr_create_with_output_dtype, .compute = to_number,
     .work = tr_string_work},
    {"AsString(input: T) -> (output: string); T: {numbers, bool, string, variant}; precision: int = -1"
     "; scientific: bool = false; shortest: bool = false; width: int = -1; fill: string = ''",
     .state_size = sizeof(notation_t), .create = create_as_string, .compute = as_string, .work = as_string_work},
    {0},
};
