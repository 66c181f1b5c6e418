#include "proto/canonical.h"

#include <stdlib.h>

#include "proto/message.h"

static void *member(const void *message, unsigned offset) { return (char *)message + offset; }

// protobuf-c represents a map as a repeated field of messages with a key and a value.
static bool is_map_entry(const ProtobufCMessageDescriptor *type) {
  return type->n_fields == 2 && strcmp(type->fields[0].name, "key") == 0 &&
         (type->fields[0].type == PROTOBUF_C_TYPE_STRING || type->fields[0].type == PROTOBUF_C_TYPE_UINT32);
}

static int compare_keys(const void *left, const void *right) {
  const ProtobufCMessage *first = *(ProtobufCMessage *const *)left;
  const ProtobufCFieldDescriptor *key = first->descriptor->fields;
  const void *a = member(first, key->offset);
  const void *b = member(*(ProtobufCMessage *const *)right, key->offset);
  if (key->type == PROTOBUF_C_TYPE_STRING) return strcmp(*(char *const *)a, *(char *const *)b);
  return (*(const uint32_t *)a > *(const uint32_t *)b) - (*(const uint32_t *)a < *(const uint32_t *)b);
}

// The recursion is no deeper than the nesting of the message, which tr_message_unpack limits.
static void sort_maps(ProtobufCMessage *message) {
  for (unsigned i = 0; message && i < message->descriptor->n_fields; i++) {
    const ProtobufCFieldDescriptor *field = &message->descriptor->fields[i];
    if (field->type != PROTOBUF_C_TYPE_MESSAGE) continue;
    const void *quantifier = member(message, field->quantifier_offset);
    if (field->label == PROTOBUF_C_LABEL_REPEATED) {
      ProtobufCMessage **items = *(ProtobufCMessage ***)member(message, field->offset);
      size_t count = *(const size_t *)quantifier;
      if (count > 1 && is_map_entry(field->descriptor)) qsort(items, count, sizeof(ProtobufCMessage *), compare_keys);
      for (size_t j = 0; j < count; j++) sort_maps(items[j]);
    } else if (!(field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF) || *(const uint32_t *)quantifier == field->id) {
      sort_maps(*(ProtobufCMessage **)member(message, field->offset));
    }
  }
}

void tr_message_pack_canonical(void *message, tr_buf_t *out_bytes) {
  sort_maps(message);
  tr_message_pack(message, out_bytes);
}
