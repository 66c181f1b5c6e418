#include "tests/fuzz/target.h"

#include <stdio.h>
#include <stdlib.h>

#include "proto/text_format.h"

size_t fuzz_take_variant(tr_str_t *input, size_t count) {
  if (!input->size) return 0;
  input->size--;
  return (uint8_t)*input->data++ % count;
}

void fuzz_seed(fuzz_seeds_t *seeds, int variant, tr_str_t bytes) {
  TR_AUTO_BUF input = {0};
  if (variant != FUZZ_NO_VARIANT) tr_buf_append(&input, &(uint8_t){(uint8_t)variant}, 1);
  tr_buf_append(&input, bytes.data, bytes.size);
  seeds->add(seeds, tr_buf_str(&input));
}

void fuzz_seed_message(fuzz_seeds_t *seeds, int variant, const void *message) {
  TR_AUTO_BUF packed = {0};
  tr_message_pack(message, &packed);
  fuzz_seed(seeds, variant, tr_buf_str(&packed));
}

void *fuzz_parse_text(const ProtobufCMessageDescriptor *type, const char *text, tr_arena_t *arena) {
  void *message;
  fuzz_require(tr_message_parse_text(type, tr_str(text), arena, (void *)&message));
  return message;
}

void fuzz_seed_text(fuzz_seeds_t *seeds, int variant, const ProtobufCMessageDescriptor *type, const char *text) {
  TR_AUTO_ARENA arena = {0};
  fuzz_seed_message(seeds, variant, fuzz_parse_text(type, text, &arena));
}

void fuzz_require(tr_status_t status) {
  if (!status) return;
  fprintf(stderr, "%s: %s\n", tr_code_name(tr_status_code(status)), tr_status_message(status));
  abort();
}
