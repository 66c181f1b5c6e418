// A command of `tryst`, and how its command line is read.
#pragma once

#include "server/arguments.h"

typedef struct {
  const char *name;
  const char *summary;
  const char *operand_name;  // NULL if the command takes no operand.
  const char *description;
  const char *example;
  const tr_flag_t *flag_tables[7];  // In the order in which help lists them. Unused places are NULL.
  tr_status_t (*run)(const tr_arguments_t *arguments);
} tr_command_t;

extern const tr_command_t tr_worker_command;
extern const tr_command_t tr_master_command;
extern const tr_command_t tr_local_command;
extern const tr_command_t tr_run_command;
extern const tr_command_t tr_submit_command;
extern const tr_command_t tr_wait_command;
extern const tr_command_t tr_jobs_command;
extern const tr_command_t tr_cancel_command;
extern const tr_command_t tr_delete_command;
extern const tr_command_t tr_inspect_command;
extern const tr_command_t tr_status_command;
extern const tr_command_t tr_ops_command;
extern const tr_command_t tr_certs_command;

// All commands, in the order in which help and the man page list them. The list ends with NULL.
extern const tr_command_t *const tr_commands[];

enum { TR_MAX_FLAGS = 64 };

// Gives the flags of all the command's tables, and returns their number.
int tr_command_list_flags(const tr_command_t *command, const tr_flag_t *out_flags[TR_MAX_FLAGS]);

// Parses a command line whose `argv[0]` is the command's name. Call tr_arguments_deinit whatever the result.
tr_status_t tr_arguments_parse(const tr_command_t *command, int argc, char **argv, tr_arguments_t *out_arguments);

void tr_command_print_help(const tr_command_t *command);
