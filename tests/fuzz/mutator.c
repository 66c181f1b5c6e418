#include "tests/fuzz/mutator.h"

#include <float.h>
#include <math.h>

#include "tests/support/graphs.h"
#include "tests/support/support.h"

typedef struct {
  ProtobufCMessage *owner;
  const ProtobufCFieldDescriptor *field;
  void *value;  // NULL for the field as a whole, if it is repeated or is a member of a oneof that is not chosen.
} slot_t;

typedef struct {
  tr_arena_t *arena;
  uint64_t random;
  fuzz_byte_mutator_fn *mutate_bytes;
  TR_VECTOR(slot_t) slots;
} mutator_t;

static uint32_t below(mutator_t *mutator, size_t bound) { return test_random(&mutator->random, (uint32_t)bound); }

#define ANY_OF(mutator, array) (array)[below(mutator, TR_COUNT_OF(array))]

static size_t value_size(const ProtobufCFieldDescriptor *field) {
  switch (field->type) {
    case PROTOBUF_C_TYPE_BYTES: return sizeof(ProtobufCBinaryData);
    case PROTOBUF_C_TYPE_STRING:
    case PROTOBUF_C_TYPE_MESSAGE: return sizeof(void *);
    case PROTOBUF_C_TYPE_INT64:
    case PROTOBUF_C_TYPE_SINT64:
    case PROTOBUF_C_TYPE_SFIXED64:
    case PROTOBUF_C_TYPE_UINT64:
    case PROTOBUF_C_TYPE_FIXED64:
    case PROTOBUF_C_TYPE_DOUBLE: return sizeof(int64_t);
    default: return sizeof(int32_t);
  }
}

static void *member(slot_t slot) { return (char *)slot.owner + slot.field->offset; }
static void *quantifier(slot_t slot) { return (char *)slot.owner + slot.field->quantifier_offset; }
static bool is_repeated(slot_t slot) { return slot.field->label == PROTOBUF_C_LABEL_REPEATED; }
static bool is_in_oneof(slot_t slot) { return slot.field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF; }

static void collect(mutator_t *mutator, ProtobufCMessage *message);

static void collect_value(mutator_t *mutator, slot_t slot, void *value) {
  slot.value = value;
  TR_PUSH(mutator->arena, &mutator->slots, slot);
  if (slot.field->type == PROTOBUF_C_TYPE_MESSAGE && *(void **)value) collect(mutator, *(void **)value);
}

static void collect(mutator_t *mutator, ProtobufCMessage *message) {
  for (unsigned i = 0; i < message->descriptor->n_fields; i++) {
    slot_t slot = {message, &message->descriptor->fields[i], NULL};
    if (!is_repeated(slot) && (!is_in_oneof(slot) || *(uint32_t *)quantifier(slot) == slot.field->id)) {
      collect_value(mutator, slot, member(slot));
      continue;
    }
    TR_PUSH(mutator->arena, &mutator->slots, slot);
    for (size_t j = 0; is_repeated(slot) && j < *(size_t *)quantifier(slot); j++)
      collect_value(mutator, slot, *(char **)member(slot) + j * value_size(slot.field));
  }
}

// In percent. Numbers and shapes lead furthest, while a changed name or a new field is mostly refused or ignored.
static uint32_t appeal(slot_t slot) {
  bool is_shape = slot.owner->descriptor == &tensorflow__tensor_shape_proto__descriptor;
  if (!slot.value) return !is_repeated(slot) ? 1 : is_shape ? 60 : *(size_t *)quantifier(slot) ? 15 : 1;
  switch (slot.field->type) {
    case PROTOBUF_C_TYPE_STRING: return is_repeated(slot) ? 15 : 2;
    case PROTOBUF_C_TYPE_MESSAGE: return *(void **)slot.value ? 8 : 1;
    case PROTOBUF_C_TYPE_BYTES: return ((ProtobufCBinaryData *)slot.value)->len || is_in_oneof(slot) ? 100 : 10;
    case PROTOBUF_C_TYPE_ENUM: return 15;
    default: return is_in_oneof(slot) || is_repeated(slot) || value_size(slot.field) == sizeof(int64_t) ? 100 : 5;
  }
}

static slot_t choose(mutator_t *mutator) {
  for (;;) {
    slot_t slot = mutator->slots.items[below(mutator, (size_t)mutator->slots.count)];
    if (below(mutator, 100) < appeal(slot)) return slot;
  }
}

static int64_t change_integer(mutator_t *mutator, int64_t old) {
  static const int64_t small[] = {0, 0, 0, 1, 1, -1, 2, 3, 4, -2, 5, 8, 17, 64, 255, 1000};
  static const int64_t large[] = {65536,     1 << 30,   INT32_MAX,       INT32_MIN,       1LL << 31, 1LL << 32,
                                  1LL << 40, 1LL << 62, (1LL << 32) + 1, (1LL << 61) + 1, INT64_MAX, INT64_MIN};
  switch (below(mutator, 4)) {
    case 0: return (int64_t)((uint64_t)old + below(mutator, 5) - 2);
    case 1: return ANY_OF(mutator, large);
    default: return ANY_OF(mutator, small);
  }
}

static void change_number(mutator_t *mutator, void *value, size_t size, bool is_real) {
  static const double reals[] = {0, 1, -1, 0.5, 1e-30, 1e10, -1e10, 1e19, FLT_MAX, INFINITY, -INFINITY, NAN};
  if (is_real && size == sizeof(float)) {
    memcpy(value, &(float){(float)ANY_OF(mutator, reals)}, size);
  } else if (is_real) {
    memcpy(value, &ANY_OF(mutator, reals), size);
  } else {
    int64_t number = 0;
    memcpy(&number, value, size);
    memcpy(value, &(int64_t){change_integer(mutator, number)}, size);
  }
}

static ProtobufCBinaryData change_bytes(mutator_t *mutator, ProtobufCBinaryData old) {
  size_t capacity = 2 * old.len + 16;
  uint8_t *bytes = tr_arena_alloc(mutator->arena, capacity + 1);
  if (old.len) memcpy(bytes, old.data, old.len);
  size_t size = mutator->mutate_bytes(bytes, old.len, capacity);
  bytes[size] = '\0';
  return (ProtobufCBinaryData){size, bytes};
}

// Changes one element, if the slot is the content of a tensor of a plain dtype.
static bool change_element(mutator_t *mutator, slot_t slot) {
  if (slot.owner->descriptor != &tensorflow__tensor_proto__descriptor) return false;
  Tensorflow__TensorProto *tensor = (Tensorflow__TensorProto *)slot.owner;
  if (slot.value != &tensor->tensor_content || !tr_dtype_in(tensor->dtype, TR_ALL_DTYPES & ~TR_OBJECTS)) return false;
  size_t size = TR_MIN(tr_dtype_size((tr_dtype_t)tensor->dtype), sizeof(int64_t));
  size_t count = TR_MAX(tensor->tensor_content.len / size, 1);
  uint8_t *elements = tr_arena_alloc_array(mutator->arena, count, size);
  if (tensor->tensor_content.len >= size) memcpy(elements, tensor->tensor_content.data, count * size);
  bool is_real = tr_dtype_in(tensor->dtype, TR_DTYPE_BIT(TR_FLOAT) | TR_DTYPE_BIT(TR_DOUBLE));
  change_number(mutator, elements + below(mutator, count) * size, size, is_real);
  tensor->tensor_content = (ProtobufCBinaryData){count * size, elements};
  return true;
}

static void copy_value(mutator_t *mutator, const ProtobufCFieldDescriptor *field, void *to, const void *from) {
  if (field->type != PROTOBUF_C_TYPE_MESSAGE || !*(void *const *)from) {
    memmove(to, from, value_size(field));
    return;
  }
  TR_AUTO_BUF packed = {0};
  tr_message_pack(*(void *const *)from, &packed);
  void *copy;
  tr_status_free(tr_message_unpack(field->descriptor, tr_buf_str(&packed), mutator->arena, (void *)&copy));
  *(void **)to = copy ? copy : tr_message_new(field->descriptor, mutator->arena);
}

static bool is_like(slot_t a, slot_t b) {
  return b.value && a.field->type == b.field->type && a.field->descriptor == b.field->descriptor;
}

// Gives the slot the value of another. This is what rewires a graph.
static void borrow(mutator_t *mutator, slot_t slot) {
  for (int32_t tries = 0; tries < mutator->slots.count; tries++) {
    slot_t other = mutator->slots.items[below(mutator, (size_t)mutator->slots.count)];
    bool is_absent = is_like(slot, other) && other.field->type == PROTOBUF_C_TYPE_MESSAGE && !*(void **)other.value;
    if (!is_like(slot, other) || is_absent) continue;
    copy_value(mutator, slot.field, slot.value, other.value);
    return;
  }
}

static void reset(mutator_t *mutator, slot_t slot) {
  memset(slot.value, 0, value_size(slot.field));
  if (slot.field->type == PROTOBUF_C_TYPE_STRING) *(const char **)slot.value = "";
  if (slot.field->type == PROTOBUF_C_TYPE_MESSAGE)
    *(void **)slot.value = tr_message_new(slot.field->descriptor, mutator->arena);
}

// A size or a dtype often has to change in all its places at once.
static void change_scalar(mutator_t *mutator, slot_t slot) {
  size_t size = value_size(slot.field);
  int64_t old = 0;
  memcpy(&old, slot.value, size);
  if (slot.field->type == PROTOBUF_C_TYPE_ENUM) {
    const ProtobufCEnumDescriptor *type = slot.field->descriptor;
    size_t choices = below(mutator, 8) ? TR_MIN(type->n_values, TR_DTYPE_COUNT) : type->n_values;
    *(int *)slot.value =
        below(mutator, 32) ? type->values[below(mutator, choices)].value : (int)change_integer(mutator, 0);
  } else if (slot.field->type == PROTOBUF_C_TYPE_BOOL) {
    *(protobuf_c_boolean *)slot.value = !old;
  } else {
    change_number(mutator, slot.value, size,
                  slot.field->type == PROTOBUF_C_TYPE_FLOAT || slot.field->type == PROTOBUF_C_TYPE_DOUBLE);
  }
  bool spreads = old && (slot.field->type == PROTOBUF_C_TYPE_ENUM ? below(mutator, 8) : !below(mutator, 3));
  for (int32_t i = 0; spreads && i < mutator->slots.count; i++) {
    slot_t other = mutator->slots.items[i];
    if (is_like(slot, other) && memcmp(other.value, &old, size) == 0) memmove(other.value, slot.value, size);
  }
}

static void change_value(mutator_t *mutator, slot_t slot) {
  ProtobufCBinaryData *bytes = slot.value;
  char **text = slot.value;
  bool borrows = slot.field->type == PROTOBUF_C_TYPE_STRING || slot.field->type == PROTOBUF_C_TYPE_MESSAGE
                     ? below(mutator, 3)
                     : !below(mutator, 8);
  if (borrows) {
    borrow(mutator, slot);
  } else if (slot.field->type == PROTOBUF_C_TYPE_MESSAGE) {
    bool is_dropped = *(void **)slot.value && !is_repeated(slot) && below(mutator, 2);
    reset(mutator, slot);
    if (is_dropped) *(void **)slot.value = NULL;
  } else if (slot.field->type == PROTOBUF_C_TYPE_STRING) {
    *text = (char *)change_bytes(mutator, tr_bytes_of_str(tr_str(*text))).data;
  } else if (slot.field->type != PROTOBUF_C_TYPE_BYTES) {
    change_scalar(mutator, slot);
  } else if (!change_element(mutator, slot)) {
    *bytes = change_bytes(mutator, *bytes);
  }
}

// Drops an item, or adds one.
static void change_list(mutator_t *mutator, slot_t slot) {
  size_t size = value_size(slot.field);
  size_t *count = quantifier(slot);
  char *old = *(char **)member(slot);
  char *items = *(char **)member(slot) = tr_arena_alloc_array(mutator->arena, *count + 1, size);
  size_t place = *count ? below(mutator, *count) : 0;
  if (*count) memcpy(items, old, *count * size);
  slot.value = items + place * size;
  if (*count && below(mutator, 2)) {
    memmove(slot.value, items + (place + 1) * size, (--*count - place) * size);
  } else if (*count) {
    memmove(items + (place + 1) * size, slot.value, ((*count)++ - place) * size);
    copy_value(mutator, slot.field, slot.value, slot.value);
  } else {
    *count = 1;
    reset(mutator, slot);
    change_value(mutator, slot);
  }
}

static void change(mutator_t *mutator, slot_t slot) {
  if (slot.value) {
    change_value(mutator, slot);
  } else if (is_repeated(slot)) {
    change_list(mutator, slot);
  } else {
    *(uint32_t *)quantifier(slot) = slot.field->id;
    slot.value = member(slot);
    reset(mutator, slot);
  }
}

void fuzz_mutate_message(ProtobufCMessage *message, tr_arena_t *arena, uint64_t seed,
                         fuzz_byte_mutator_fn *mutate_bytes) {
  mutator_t mutator = {arena, seed, mutate_bytes, {0}};
  collect(&mutator, message);
  if (!mutator.slots.count) return;
  change(&mutator, choose(&mutator));
  bool keeps_tensors_whole = below(&mutator, 32);
  for (int32_t i = 0; keeps_tensors_whole && i < mutator.slots.count; i++) {
    slot_t slot = mutator.slots.items[i];
    if (slot.field == tensorflow__tensor_proto__descriptor.fields) test_fit_content(arena, (void *)slot.owner);
  }
}
