// The options of an eager context. docs/library.md describes them.
#pragma once

#include "api/api.h"
#include "server/arguments.h"

// What happens to an input that is on another device than its op. The order is that of the option 'placement'.
typedef enum { TR_COPY_NEVER, TR_COPY_AND_WARN, TR_COPY_SILENTLY, TR_COPY_ONLY_INT32 } tr_copying_t;

// Whether the copy of such an input is kept for later ops. The order is that of the option 'mirroring'.
typedef enum { TR_MIRROR_NONE, TR_MIRROR_ALL } tr_mirroring_t;

// The options that a thread may override.
typedef struct {
  tr_copying_t copying;
  tr_mirroring_t mirroring;
} tr_policies_t;

typedef struct {
  tr_policies_t policies;
  bool is_async;
  bool is_soft;  // Placement is soft.
  bool logs_placement;
  int64_t lifetime;  // How long a task keeps the context without a call.
} tr_context_options_t;

// The flags of the policies.
extern const tr_flag_t tr_policy_flags[];

// The flags of a context, apart from the policies and the flags of its local task.
extern const tr_flag_t tr_context_flags[];

// `arguments` must have been parsed with `tr_context_flags` and `tr_policy_flags`.
tr_status_t tr_context_options_read(const tr_arguments_t *arguments, tr_context_options_t *out_options);

// Gives `defaults` with the changes that `options` ask for. The result is a constant, which is never freed.
tr_status_t tr_policies_override(tr_policies_t defaults, tryst_list_t options, const tr_policies_t **out_policies);
