// Named settings and the values that a user gave them: a command's flags, and the options of the library's calls.
#pragma once

#include <stdint.h>

#include "base/arena.h"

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

// Borrows from the command line or the options.
typedef struct {
  tr_given_flag_t *given;
  int given_count;
  const char *operand;
  bool wants_help;
} tr_arguments_t;

void tr_arguments_deinit(tr_arguments_t *arguments);
#define TR_AUTO_ARGUMENTS TR_CLEANUP(tr_arguments_deinit) tr_arguments_t

// Reads options such as "streams=4" and "isolate". Both lists end with NULL, and `options` may be NULL. Call
// tr_arguments_deinit whatever the result.
tr_status_t tr_arguments_from_options(const tr_flag_t *const *tables, const char *const *options,
                                      tr_arguments_t *out_arguments);
#define TR_FLAG_TABLES(...) ((const tr_flag_t *const[]){__VA_ARGS__, NULL})

// The reverse, for those of the flags that `tables` name. The list has room for one more.
tr_status_t tr_arguments_to_options(const tr_arguments_t *arguments, const tr_flag_t *const *tables, tr_arena_t *arena,
                                    const char ***out_options);

// Copies the values into `arena`, for those who borrow them for long.
tr_status_t tr_arguments_keep(tr_arguments_t *arguments, tr_arena_t *arena);

// `value` may be NULL. There must be room in `arguments->given`.
tr_status_t tr_arguments_add(tr_arguments_t *arguments, const tr_flag_t *flag, const char *value);

// The value that the flag was given the `index`th time, or NULL. It is "" for a flag that takes none.
const char *tr_flag_at(const tr_arguments_t *arguments, const char *name, int index);
static inline const char *tr_flag(const tr_arguments_t *arguments, const char *name) {
  return tr_flag_at(arguments, name, 0);
}

// All the values that a flag was given, and then NULL.
tr_status_t tr_flag_list(const tr_arguments_t *arguments, const char *name, tr_arena_t *arena,
                         const char *const **out_values);

// The same for values such as "KEY=VALUE", each split at its first '='. A value is NULL if there is none.
tr_status_t tr_flag_pairs(const tr_arguments_t *arguments, const char *name, tr_arena_t *arena,
                          const char *const **out_keys, const char *const **out_values);

// These leave `*value` as it is if the flag is absent. Errors name the flag.
tr_status_t tr_flag_integer(const tr_arguments_t *arguments, const char *name, int64_t min, int64_t max,
                            int64_t *value);
tr_status_t tr_flag_duration(const tr_arguments_t *arguments, const char *name, int64_t *nanos);
tr_status_t tr_flag_size(const tr_arguments_t *arguments, const char *name, int64_t *bytes);

// HOST:PORT, without the "grpc://" that it may have been given.
tr_status_t tr_flag_address(const tr_arguments_t *arguments, const char *name, const char **address);
