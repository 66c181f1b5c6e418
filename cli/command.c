#include "cli/command.h"

#include <assert.h>
#include <getopt.h>
#include <stdio.h>
#include <string.h>

#include "base/alloc.h"

// getopt_long returns OPERAND for an operand, and FIRST_FLAG and up for the flags of a command.
enum { OPERAND = 1, FIRST_FLAG = 256 };

int tr_command_list_flags(const tr_command_t *command, const tr_flag_t *out_flags[TR_MAX_FLAGS]) {
  int count = 0;
  for (size_t i = 0; i < TR_COUNT_OF(command->flag_tables); i++) {
    for (const tr_flag_t *flag = command->flag_tables[i]; flag && flag->name; flag++) {
      assert(count < TR_MAX_FLAGS);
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
  const tr_flag_t *flags[TR_MAX_FLAGS];
  int count = tr_command_list_flags(command, flags);
  struct option options[TR_MAX_FLAGS + 2] = {{"help", no_argument, NULL, 'h'}};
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
    if (found == ':') TR_TRY(tr_arguments_add(out_arguments, flags[optopt - FIRST_FLAG], NULL));
    if (found >= FIRST_FLAG) TR_TRY(tr_arguments_add(out_arguments, flags[found - FIRST_FLAG], optarg));
  }
  for (int i = optind; i < argc; i++) TR_TRY(add_operand(command, argv[i], out_arguments));
  return check_complete(command, flags, count, out_arguments);
}

void tr_command_print_help(const tr_command_t *command) {
  enum { HELP_COLUMN = 28 };
  const tr_flag_t *flags[TR_MAX_FLAGS];
  int count = tr_command_list_flags(command, flags);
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
