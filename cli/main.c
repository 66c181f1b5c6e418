#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/command.h"
#include "cli/parent.h"
#include "tryst/tryst.h"

static void print_overview(void) {
  printf(
      "Usage: tryst COMMAND [FLAG]...\n\nTryst runs TensorFlow graphs across processes and machines.\n\nCommands:\n");
  for (size_t i = 0; tr_commands[i]; i++) printf("  %-9s%s\n", tr_commands[i]->name, tr_commands[i]->summary);
  printf("\n`tryst COMMAND --help` describes a command, and `tryst --version` prints the version.\n");
  printf("\nExample:\n  %s\n", tr_run_command.example);
}

static tr_status_t run_command(const tr_command_t *command, int argc, char **argv) {
  TR_CLEANUP(tr_arguments_deinit) tr_arguments_t arguments = {0};
  TR_TRY(tr_arguments_parse(command, argc, argv, &arguments));
  if (!arguments.wants_help) return command->run(&arguments);
  tr_command_print_help(command);
  return TR_OK;
}

static tr_status_t dispatch(int argc, char **argv) {
  TR_TRY(tr_parent_attach());
  TR_REQUIRE(argc > 1, "a command is missing; see `tryst --help`");
  const char *name = argv[1];
  for (size_t i = 0; tr_commands[i]; i++) {
    if (strcmp(name, tr_commands[i]->name) == 0) return run_command(tr_commands[i], argc - 1, argv + 1);
  }
  if (strcmp(name, "--version") == 0) {
    printf("tryst %s\n", tryst_version());
    return TR_OK;
  }
  TR_REQUIRE(strcmp(name, "--help") == 0 || strcmp(name, "-h") == 0 || strcmp(name, "help") == 0,
             "unknown command '%s'; see `tryst --help`", name);
  print_overview();
  return TR_OK;
}

// Messages can come from servers and quote files, so they may hold line breaks and other control characters.
static void print_as_one_line(const char *message) {
  fputs("tryst: ", stderr);
  for (const unsigned char *next = (const unsigned char *)message; *next; next++) {
    if (*next > ' ') fputc(*next, stderr);
    if (*next <= ' ' && next[1] > ' ') fputc(' ', stderr);
  }
  fputc('\n', stderr);
}

int main(int argc, char **argv) {
  setvbuf(stderr, NULL, _IOLBF, BUFSIZ);
  tr_status_t status = dispatch(argc, argv);
  if (!status && (fflush(stdout) != 0 || ferror(stdout))) status = tr_system_error(errno, "standard output");
  if (!status) return EXIT_SUCCESS;
  if (!tr_parent_report(status)) print_as_one_line(tr_status_message(status));
  tr_status_free(status);
  return EXIT_FAILURE;
}
