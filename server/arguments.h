// Parses named arguments against tables of flags. It serves both the command's flags and the options of the library's
// calls, and defines no flag itself. server/server_flags.h and server/security.h define the flags of a server.
#pragma once

#include <stdint.h>

#include "base/arena.h"

enum { TR_FLAG_REQUIRED = 1, TR_FLAG_REPEATS = 2 };

// The definition of one flag. A table of flags ends with a zeroed row.
typedef struct {
  const char *name;
  const char *value_name;  // What the help calls the value, or NULL if the flag takes no value.
  const char *help;
  unsigned traits;  // TR_FLAG_REQUIRED and TR_FLAG_REPEATS.
} tr_flag_t;

typedef struct {
  const tr_flag_t *flag;
  const char *value;
} tr_given_flag_t;

// The flags that a user gave, in order. The strings are borrowed from the command line or the list of options.
typedef struct {
  tr_given_flag_t *given;
  int given_count;
  const char *operand;  // The command line's one word that is not a flag, or NULL.
  bool wants_help;
} tr_arguments_t;

void tr_arguments_deinit(tr_arguments_t *arguments);
#define TR_AUTO_ARGUMENTS TR_CLEANUP(tr_arguments_deinit) tr_arguments_t

// Parses options such as "streams=4" and "isolate". `tables` and `options` each end with NULL, and `options` may be
// NULL. Call tr_arguments_deinit even if this fails.
tr_status_t tr_arguments_from_options(const tr_flag_t *const *tables, const char *const *options,
                                      tr_arguments_t *out_arguments);
#define TR_FLAG_TABLES(...) ((const tr_flag_t *const[]){__VA_ARGS__, NULL})

// Turns the given flags that occur in `tables` back into a list of options. The list lives in `arena`, ends with NULL,
// and has room for one more option.
tr_status_t tr_arguments_to_options(const tr_arguments_t *arguments, const tr_flag_t *const *tables, tr_arena_t *arena,
                                    const char ***out_options);

// Copies the values into `arena`, so that they outlive the strings that they were parsed from.
tr_status_t tr_arguments_keep(tr_arguments_t *arguments, tr_arena_t *arena);

// Checks one use of a flag and appends it. `value` may be NULL. There must be room in `arguments->given`.
tr_status_t tr_arguments_add(tr_arguments_t *arguments, const tr_flag_t *flag, const char *value);

// A flag may be given several times. Returns its value at position `index`, counted from 0, or NULL if it was given
// fewer times. The value is "" for a flag that takes none.
const char *tr_flag_at(const tr_arguments_t *arguments, const char *name, int index);

// Returns the flag's first value, or NULL if it was not given.
static inline const char *tr_flag(const tr_arguments_t *arguments, const char *name) {
  return tr_flag_at(arguments, name, 0);
}

// Gives all the values of a flag, as a list in `arena` that ends with NULL.
tr_status_t tr_flag_list(const tr_arguments_t *arguments, const char *name, tr_arena_t *arena,
                         const char *const **out_values);

// Works like tr_flag_list for values such as "KEY=VALUE", and splits each at its first '='. Where there is no '=', the
// value is NULL.
tr_status_t tr_flag_pairs(const tr_arguments_t *arguments, const char *name, tr_arena_t *arena,
                          const char *const **out_keys, const char *const **out_values);

// Parses a whole number from `min` to `max`. If the flag was not given, `*value` stays as it is. Errors name the flag.
tr_status_t tr_flag_integer(const tr_arguments_t *arguments, const char *name, int64_t min, int64_t max,
                            int64_t *value);

// Works like tr_flag_integer for a positive duration such as "250ms".
tr_status_t tr_flag_duration(const tr_arguments_t *arguments, const char *name, int64_t *nanos);

// Works like tr_flag_integer for a positive size such as "512M".
tr_status_t tr_flag_size(const tr_arguments_t *arguments, const char *name, int64_t *bytes);

// Works like tr_flag_integer for HOST:PORT. The result lacks the "grpc://" that the value may start with.
tr_status_t tr_flag_address(const tr_arguments_t *arguments, const char *name, const char **address);
