// A command of `tryst`, its flags, and the values that a user gave them.
#pragma once

#include <stdint.h>

#include "base/status.h"

enum { TR_FLAG_REQUIRED = 1, TR_FLAG_REPEATS = 2 };

// A table of these ends with a zeroed row.
typedef struct {
  const char *name;
  const char *value_name;  // NULL if it takes no value.
  const char *help;
  unsigned traits;
} tr_flag_t;

typedef struct {
  const tr_flag_t *flag;
  const char *value;
} tr_given_flag_t;

// Borrows from the command line.
typedef struct {
  tr_given_flag_t *given;
  int given_count;
  const char *operand;
  bool wants_help;
} tr_arguments_t;

typedef struct {
  const char *name;
  const char *summary;
  const char *operand_name;  // NULL if it takes none.
  const char *description;
  const char *example;
  const tr_flag_t *flag_tables[3];
  tr_status_t (*run)(const tr_arguments_t *arguments);
} tr_command_t;

extern const tr_command_t tr_worker_command;
extern const tr_command_t tr_master_command;
extern const tr_command_t tr_local_command;
extern const tr_command_t tr_run_command;
extern const tr_command_t tr_ops_command;
extern const tr_command_t tr_certs_command;

// `argv[0]` is the command's name. Call tr_arguments_deinit whatever the result.
tr_status_t tr_arguments_parse(const tr_command_t *command, int argc, char **argv, tr_arguments_t *out_arguments);
void tr_arguments_deinit(tr_arguments_t *arguments);

void tr_command_print_help(const tr_command_t *command);

// The value that the flag was given the `index`th time, or NULL. It is "" for a flag that takes none.
const char *tr_flag_at(const tr_arguments_t *arguments, const char *name, int index);
static inline const char *tr_flag(const tr_arguments_t *arguments, const char *name) {
  return tr_flag_at(arguments, name, 0);
}

// These leave `*value` as it is if the flag is absent. Errors name the flag.
tr_status_t tr_flag_integer(const tr_arguments_t *arguments, const char *name, int64_t min, int64_t max,
                            int64_t *value);
tr_status_t tr_flag_duration(const tr_arguments_t *arguments, const char *name, int64_t *nanos);
tr_status_t tr_flag_size(const tr_arguments_t *arguments, const char *name, int64_t *bytes);

// HOST:PORT, without the "grpc://" that it may have been given.
tr_status_t tr_flag_address(const tr_arguments_t *arguments, const char *name, const char **address);
