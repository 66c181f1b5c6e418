#include "server/arguments.h"

#include <errno.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/locale.h"
#include "graph/cluster.h"

void tr_arguments_deinit(tr_arguments_t *arguments) { tr_free(arguments->given); }

tr_status_t tr_arguments_add(tr_arguments_t *arguments, const tr_flag_t *flag, const char *value) {
  TR_REQUIRE(!flag->value_name || (value && value[0] && strncmp(value, "--", 2) != 0), "--%s needs a value, %s",
             flag->name, flag->value_name);
  TR_REQUIRE(flag->traits & TR_FLAG_REPEATS || !tr_flag(arguments, flag->name), "--%s is given twice", flag->name);
  arguments->given[arguments->given_count++] = (tr_given_flag_t){flag, value ? value : ""};
  return TR_OK;
}

static const tr_flag_t *find_flag(const tr_flag_t *const *tables, tr_str_t name) {
  for (; *tables; tables++) {
    for (const tr_flag_t *flag = *tables; flag->name; flag++) {
      if (tr_str_is(name, flag->name)) return flag;
    }
  }
  return NULL;
}

tr_status_t tr_arguments_from_options(const tr_flag_t *const *tables, const char *const *options,
                                      tr_arguments_t *out_arguments) {
  size_t count = 0;
  while (options && options[count]) count++;
  *out_arguments = (tr_arguments_t){.given = tr_alloc_array(count, sizeof(tr_given_flag_t))};
  if (!out_arguments->given) return tr_out_of_memory();
  for (size_t i = 0; i < count; i++) {
    tr_str_t name = {options[i], strcspn(options[i], "=")};
    const char *value = name.data[name.size] ? name.data + name.size + 1 : NULL;
    const tr_flag_t *flag = find_flag(tables, name);
    TR_REQUIRE(flag, "unknown option '%.*s'", TR_STR_ARGS(name));
    TR_REQUIRE(flag->value_name || !value, "the option '%s' takes no value", flag->name);
    TR_TRY(tr_arguments_add(out_arguments, flag, value));
  }
  return TR_OK;
}

tr_status_t tr_arguments_to_options(const tr_arguments_t *arguments, const tr_flag_t *const *tables, tr_arena_t *arena,
                                    const char ***out_options) {
  const char **next = TR_ARENA_NEW(arena, const char *, arguments->given_count + 2);
  if (!(*out_options = next)) return tr_out_of_memory();
  for (int i = 0; i < arguments->given_count; i++) {
    const tr_flag_t *flag = arguments->given[i].flag;
    if (!find_flag(tables, tr_str(flag->name))) continue;
    *next = flag->value_name ? tr_arena_printf(arena, "%s=%s", flag->name, arguments->given[i].value) : flag->name;
    if (!*next++) return tr_out_of_memory();
  }
  return TR_OK;
}

tr_status_t tr_arguments_keep(tr_arguments_t *arguments, tr_arena_t *arena) {
  for (int i = 0; i < arguments->given_count; i++) {
    const char **value = &arguments->given[i].value;
    if (!(*value = tr_arena_strdup(arena, tr_str(*value)))) return tr_out_of_memory();
  }
  return TR_OK;
}

tr_status_t tr_flag_list(const tr_arguments_t *arguments, const char *name, tr_arena_t *arena,
                         const char *const **out_values) {
  const char **next = TR_ARENA_NEW(arena, const char *, arguments->given_count + 1);
  if (!(*out_values = next)) return tr_out_of_memory();
  for (int i = 0; i < arguments->given_count; i++) {
    if (strcmp(arguments->given[i].flag->name, name) == 0) *next++ = arguments->given[i].value;
  }
  return TR_OK;
}

tr_status_t tr_flag_pairs(const tr_arguments_t *arguments, const char *name, tr_arena_t *arena,
                          const char *const **out_keys, const char *const **out_values) {
  const char *const *texts;
  TR_TRY(tr_flag_list(arguments, name, arena, &texts));
  const char **keys = TR_ARENA_NEW(arena, const char *, arguments->given_count + 1);
  const char **values = TR_ARENA_NEW(arena, const char *, arguments->given_count + 1);
  if (!keys || !values) return tr_out_of_memory();
  for (size_t i = 0; texts[i]; i++) {
    tr_str_t key = {texts[i], strcspn(texts[i], "=")};
    TR_REQUIRE(key.size, "--%s %s: the name is missing", name, texts[i]);
    if (!(keys[i] = tr_arena_strdup(arena, key))) return tr_out_of_memory();
    values[i] = key.data[key.size] ? key.data + key.size + 1 : NULL;
  }
  *out_keys = keys;
  *out_values = values;
  return TR_OK;
}

const char *tr_flag_at(const tr_arguments_t *arguments, const char *name, int index) {
  for (int i = 0; i < arguments->given_count; i++) {
    if (strcmp(arguments->given[i].flag->name, name) == 0 && index-- == 0) return arguments->given[i].value;
  }
  return NULL;
}

tr_status_t tr_flag_integer(const tr_arguments_t *arguments, const char *name, int64_t min, int64_t max,
                            int64_t *value) {
  const char *text = tr_flag(arguments, name);
  if (!text) return TR_OK;
  char *end;
  errno = 0;
  *value = strtoll(text, &end, 10);
  TR_REQUIRE(!*end, "--%s: '%s' is not a whole number", name, text);
  TR_REQUIRE(*value >= min, "--%s: %s is less than %lld", name, text, (long long)min);
  TR_REQUIRE(*value <= max && !errno, "--%s: %s is more than %lld", name, text, (long long)max);
  return TR_OK;
}

typedef struct {
  const char *suffix;
  int64_t factor;
} unit_t;

// Reads a positive number followed by one of `units`, which end with a zeroed one.
static bool parse_quantity(const char *text, const unit_t *units, int64_t *out_value) {
  TR_USE_PLAIN_LOCALE;
  char *suffix;
  double number = strtod(text, &suffix);
  while (*suffix == ' ') suffix++;
  while (units->suffix && strcasecmp(suffix, units->suffix) != 0) units++;
  double value = number * (double)units->factor;
  if (!(value >= 1 && value < 0x1p63)) return false;
  *out_value = (int64_t)value;
  return true;
}

tr_status_t tr_flag_duration(const tr_arguments_t *arguments, const char *name, int64_t *nanos) {
  static const unit_t units[] = {{"ns", 1},       {"us", TR_MICROSECOND}, {"ms", TR_MILLISECOND},  {"s", TR_SECOND},
                                 {"", TR_SECOND}, {"m", 60 * TR_SECOND},  {"h", 3600 * TR_SECOND}, {0}};
  const char *text = tr_flag(arguments, name);
  TR_REQUIRE(!text || parse_quantity(text, units, nanos), "--%s: '%s' is not a duration such as 5us, 250ms, 30s or 2h",
             name, text);
  return TR_OK;
}

tr_status_t tr_flag_size(const tr_arguments_t *arguments, const char *name, int64_t *bytes) {
#define MULTIPLE(letter, shift) \
  {letter, 1LL << (shift)}, {letter "i", 1LL << (shift)}, {letter "B", 1LL << (shift)}, { letter "iB", 1LL << (shift) }
  static const unit_t units[] = {{"", 1},           {"B", 1}, MULTIPLE("K", 10), MULTIPLE("M", 20), MULTIPLE("G", 30),
                                 MULTIPLE("T", 40), {0}};
#undef MULTIPLE
  const char *text = tr_flag(arguments, name);
  TR_REQUIRE(!text || parse_quantity(text, units, bytes), "--%s: '%s' is not a size such as 512M or 1.5GiB", name,
             text);
  return TR_OK;
}

tr_status_t tr_flag_address(const tr_arguments_t *arguments, const char *name, const char **address) {
  if (!tr_flag(arguments, name)) return TR_OK;
  tr_str_t text = tr_str(tr_flag(arguments, name));
  tr_str_consume(&text, "grpc://");
  *address = text.data;
  tr_str_t host;
  int32_t port;
  return tr_status_annotate(tr_address_split(text, &host, &port), "--%s", name);
}
