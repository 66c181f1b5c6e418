// Prints the man page of `tryst`, or its completion for bash, from the tables that the command itself reads.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/command.h"
#include "tryst/tryst.h"

// A line that starts with a dot would be a request, and some punctuation would be typeset as something else.
static void print_roff(const char *text) {
  for (const char *next = text; *next; next++) {
    if (next == text || next[-1] == '\n') fputs("\\&", stdout);
    const char *escape = *next == '\\' ? "\\e" : *next == '-' ? "\\-" : *next == '\'' ? "\\(aq" : NULL;
    if (*next == '`') escape = "\\(ga";
    if (escape) {
      fputs(escape, stdout);
    } else {
      putchar(*next);
    }
  }
}

static void print_flag_name(const tr_flag_t *flag) {
  fputs("\\fB\\-\\-", stdout);
  print_roff(flag->name);
  fputs("\\fR", stdout);
  if (!flag->value_name) return;
  fputs(" \\fI", stdout);
  print_roff(flag->value_name);
  fputs("\\fR", stdout);
}

static void print_manual_section(const tr_command_t *command) {
  const tr_flag_t *flags[TR_MAX_FLAGS];
  int count = tr_command_list_flags(command, flags);
  printf(".SS %s\n\\fBtryst %s\\fR", command->name, command->name);
  if (command->operand_name) printf(" \\fI%s\\fR", command->operand_name);
  for (int i = 0; i < count; i++) {
    if (!(flags[i]->traits & TR_FLAG_REQUIRED)) continue;
    putchar(' ');
    print_flag_name(flags[i]);
  }
  puts(" [\\fIFLAG\\fR]...\n.PP");
  print_roff(command->description);
  puts("\n.PP\n.RS");
  print_roff(command->example);
  puts("\n.RE");
  for (int i = 0; i < count; i++) {
    puts(".TP");
    print_flag_name(flags[i]);
    putchar('\n');
    print_roff(flags[i]->help);
    puts(flags[i]->traits & TR_FLAG_REPEATS ? " (repeatable)" : "");
  }
}

static void print_manual(void) {
  puts(".TH TRYST 1 \"\" \"Tryst " TRYST_VERSION
       "\"\n"
       ".nh\n.ad l\n"
       ".SH NAME\n"
       "tryst \\- run TensorFlow graphs across processes and machines\n"
       ".SH SYNOPSIS\n"
       "\\fBtryst\\fR \\fICOMMAND\\fR [\\fIFLAG\\fR]...\n.br\n"
       "\\fBtryst\\fR [\\fICOMMAND\\fR] \\fB\\-\\-help\\fR\n.br\n"
       "\\fBtryst \\-\\-version\\fR\n.br\n"
       "\\fBtryst\\-demo\\fR\n"
       ".SH DESCRIPTION\n"
       "Tryst is a distributed graph execution service that speaks TensorFlow's wire protocol.\n"
       "\\fBtryst\\-demo\\fR trains an image classifier on a cluster of local processes.");
  for (const tr_command_t *const *command = tr_commands; *command; command++) {
    printf(".TP\n.B %s\n", (*command)->name);
    print_roff((*command)->summary);
    putchar('\n');
  }
  puts(".SH COMMANDS");
  for (const tr_command_t *const *command = tr_commands; *command; command++) print_manual_section(*command);
  puts(
      ".SH EXIT STATUS\n"
      "0 on success.\nA failure prints one line on standard error, and gives 1.\n"
      ".SH SEE ALSO\n"
      "The full manual is in \\fIshare/doc/tryst\\fR, under the prefix where Tryst is installed.");
}

static const char *completion_of(const char *value_name) {
  if (!value_name) return "none";
  if (strcmp(value_name, "DIR") == 0) return "directory";
  return strstr(value_name, "FILE") || strcmp(value_name, "GRAPH") == 0 ? "file" : "text";
}

static void print_completion(void) {
  puts(
      "# Completion of tryst for bash.\n"
      "_tryst() {\n"
      "  local word=$2 previous=$3 operand=none commands=(--help --version)\n"
      "  local -A flags=()");
  for (const tr_command_t *const *command = tr_commands; *command; command++) {
    printf("  commands+=(%s)\n", (*command)->name);
    printf("  [[ ${COMP_WORDS[1]} == %s ]] && operand=%s flags=([--help]=none", (*command)->name,
           completion_of((*command)->operand_name));
    const tr_flag_t *flags[TR_MAX_FLAGS];
    int count = tr_command_list_flags(*command, flags);
    for (int i = 0; i < count; i++) printf(" [--%s]=%s", flags[i]->name, completion_of(flags[i]->value_name));
    puts(")");
  }
  puts(
      "  local wanted=${flags[${previous:-none}]:-none}\n"
      "  [[ $previous == = ]] && wanted=file  # As in --feed x=images.npy.\n"
      "  [[ $wanted == none && $word != -* ]] && wanted=$operand\n"
      "  COMPREPLY=()\n"
      "  if ((COMP_CWORD == 1)); then\n"
      "    mapfile -t COMPREPLY < <(compgen -W \"${commands[*]}\" -- \"$word\")\n"
      "  elif [[ $wanted == none ]]; then\n"
      "    mapfile -t COMPREPLY < <(compgen -W \"${!flags[*]}\" -- \"$word\")\n"
      "  elif [[ $wanted != text ]]; then\n"
      "    mapfile -t COMPREPLY < <(compgen -A \"$wanted\" -- \"$word\")\n"
      "  fi\n"
      "}\n"
      "complete -o filenames -F _tryst tryst");
}

int main(int argc, char **argv) {
  const char *wanted = argc == 2 ? argv[1] : "";
  if (strcmp(wanted, "manual") == 0) {
    print_manual();
  } else if (strcmp(wanted, "completion") == 0) {
    print_completion();
  } else {
    fputs("Usage: describe manual|completion\n", stderr);
    return EXIT_FAILURE;
  }
  return fflush(stdout) == 0 && !ferror(stdout) ? EXIT_SUCCESS : EXIT_FAILURE;
}
