#include "cli/command.h"

#include <assert.h>
#include <errno.h>
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "graph/cluster.h"

// getopt_long returns OPERAND for an operand, and FIRST_FLAG and up for the flags of a command.
enum { MAX_FLAGS = 48, OPERAND = 1, FIRST_FLAG = 256 };

static int list_flags(const tr_command_t *command, const tr_flag_t *out_flags[MAX_FLAGS]) {
  int count = 0;
  for (size_t i = 0; i < TR_COUNT_OF(command->flag_tables); i++) {
    for (const tr_flag_t *flag = command->flag_tables[i]; flag && flag->name; flag++) {
      assert(count < MAX_FLAGS);
      out_flags[count++] = flag;
    }
  }
  return count;
}

static tr_status_t add_operand(const tr_command_t *command, const char *operand, tr_arguments_t *arguments) {
  TR_REQUIRE(command->operand_name && !arguments->operand, "unexpected argument '%s'", operand);
  arguments->operand = operand;
  return TR_OK;
}

static tr_status_t add_flag(const tr_flag_t *flag, const char *value, tr_arguments_t *arguments) {
  TR_REQUIRE(!flag->value_name || (value && value[0] && strncmp(value, "--", 2) != 0), "--%s needs a value, %s",
             flag->name, flag->value_name);
  TR_REQUIRE(flag->traits & TR_FLAG_REPEATS || !tr_flag(arguments, flag->name), "--%s is given twice", flag->name);
  arguments->given[arguments->given_count++] = (tr_given_flag_t){flag, value ? value : ""};
  return TR_OK;
}

static tr_status_t check_complete(const tr_command_t *command, const tr_flag_t **flags, int count,
                                  const tr_arguments_t *arguments) {
  TR_REQUIRE(!command->operand_name || arguments->operand, "%s is missing", command->operand_name);
  for (int i = 0; i < count; i++) {
    TR_REQUIRE(!(flags[i]->traits & TR_FLAG_REQUIRED) || tr_flag(arguments, flags[i]->name), "--%s %s is required",
               flags[i]->name, flags[i]->value_name);
  }
  return TR_OK;
}

tr_status_t tr_arguments_parse(const tr_command_t *command, int argc, char **argv, tr_arguments_t *out_arguments) {
  *out_arguments = (tr_arguments_t){.given = tr_alloc_array((size_t)argc, sizeof(tr_given_flag_t))};
  if (!out_arguments->given) return tr_out_of_memory();
  const tr_flag_t *flags[MAX_FLAGS];
  int count = list_flags(command, flags);
  struct option options[MAX_FLAGS + 2] = {{"help", no_argument, NULL, 'h'}};
  for (int i = 0; i < count; i++) {
    int takes = flags[i]->value_name ? required_argument : no_argument;
    options[i + 1] = (struct option){flags[i]->name, takes, NULL, FIRST_FLAG + i};
  }

  optind = 0;
  for (int word = 1, found; (found = getopt_long(argc, argv, "-:h", options, NULL)) != -1; word = optind) {
    out_arguments->wants_help = found == 'h';
    if (found == 'h') return TR_OK;
    TR_REQUIRE(found != '?', "unknown flag '%s'; see `tryst %s --help`", argv[word], command->name);
    if (found == OPERAND) TR_TRY(add_operand(command, optarg, out_arguments));
    if (found == ':') TR_TRY(add_flag(flags[optopt - FIRST_FLAG], NULL, out_arguments));
    if (found >= FIRST_FLAG) TR_TRY(add_flag(flags[found - FIRST_FLAG], optarg, out_arguments));
  }
  for (int i = optind; i < argc; i++) TR_TRY(add_operand(command, argv[i], out_arguments));
  return check_complete(command, flags, count, out_arguments);
}

void tr_arguments_deinit(tr_arguments_t *arguments) { tr_free(arguments->given); }

void tr_command_print_help(const tr_command_t *command) {
  enum { HELP_COLUMN = 28 };
  const tr_flag_t *flags[MAX_FLAGS];
  int count = list_flags(command, flags);
  printf("Usage: tryst %s", command->name);
  if (command->operand_name) printf(" %s", command->operand_name);
  for (int i = 0; i < count; i++) {
    if (flags[i]->traits & TR_FLAG_REQUIRED) printf(" --%s %s", flags[i]->name, flags[i]->value_name);
  }
  printf(" [FLAG]...\n\n%s\n\nFlags:\n", command->description);
  for (int i = 0; i < count; i++) {
    int width = printf("  --%s %s", flags[i]->name, flags[i]->value_name ? flags[i]->value_name : "");
    printf("%*s%s%s\n", TR_MAX(HELP_COLUMN - width, 2), "", flags[i]->help,
           flags[i]->traits & TR_FLAG_REPEATS ? " (repeatable)" : "");
  }
  printf("\nExample:\n  %s\n", command->example);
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
