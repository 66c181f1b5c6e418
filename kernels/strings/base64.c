#include "kernels/strings/base64.h"

#include <sodium/utils.h>

#include "kernels/strings/each.h"
#include "kernels/strings/family.h"

// Decodes whole groups of four digits.
static bool decode_groups(tr_str_t text, int variant, tr_buf_t *out) {
  size_t size = text.size / 4 * 3;
  uint8_t *space = tr_buf_extend(out, size);
  return !space || sodium_base642bin(space, size, text.data, text.size, NULL, NULL, NULL, variant) == 0;
}

bool tr_base64_decode(tr_str_t text, bool is_web_safe, tr_buf_t *out) {
  if (text.size && text.size % 4 == 0 && text.data[text.size - 1] == '=') {
    text.size -= text.data[text.size - 2] == '=' ? 2 : 1;
  }
  int variant = is_web_safe ? sodium_base64_VARIANT_URLSAFE_NO_PADDING : sodium_base64_VARIANT_ORIGINAL_NO_PADDING;
  size_t left_over = text.size % 4;
  if (left_over == 1 || !decode_groups((tr_str_t){text.data, text.size - left_over}, variant, out)) return false;
  // The library insists that the unused bits of a short group are zero, and TensorFlow does not. So fill the group up.
  char group[] = "AAAA";
  memcpy(group, text.data + text.size - left_over, left_over);
  size_t size = out->size + left_over * 3 / 4;
  bool is_valid = decode_groups(tr_str(group), variant, out);
  out->size = TR_MIN(out->size, size);
  return is_valid;
}

static tr_status_t decode(TR_UNUSED const void *context, tr_str_t text, tr_buf_t *out) {
  TR_REQUIRE(tr_base64_decode(text, true, out), "'%.100s' is not web-safe base64, which has '-_' in place of '+/'",
             text.data);
  return TR_OK;
}

static tr_status_t create_encode(const tr_setup_t *setup, void *variant) {
  bool pads = tr_attr_bool(setup->node, "pad");
  *(int *)variant = pads ? sodium_base64_VARIANT_URLSAFE : sodium_base64_VARIANT_URLSAFE_NO_PADDING;
  return TR_OK;
}

static tr_status_t encode(const void *variant, tr_str_t bytes, tr_buf_t *out) {
  size_t size_with_zero = sodium_base64_encoded_len(bytes.size, *(const int *)variant);
  char *space = tr_buf_extend(out, size_with_zero);
  if (!space) return tr_out_of_memory();
  sodium_bin2base64(space, size_with_zero, (const uint8_t *)bytes.data, bytes.size, *(const int *)variant);
  out->size--;
  return TR_OK;
}

const tr_kernel_def_t tr_base64_kernels[] = {
    {"EncodeBase64(input: string) -> (output: string); pad: bool = false", &(const tr_rewriter_t){encode},
     .state_size = sizeof(int), .create = create_encode, .compute = tr_rewriter_compute, .work = tr_string_work},
    {"DecodeBase64(input: string) -> (output: string)", &(const tr_rewriter_t){decode}, .compute = tr_rewriter_compute,
     .work = tr_string_work},
    {0},
};
