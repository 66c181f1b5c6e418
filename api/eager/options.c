#include "api/eager/options.h"

#include "server/server_flags.h"

enum { DEFAULT_LIFETIME_SECONDS = 600 };

const tr_flag_t tr_policy_flags[] = {
    {"placement", "POLICY", "for an input on another device; default: silent", 0},
    {"mirroring", "POLICY", "whether its copy is kept; default: none", 0},
    {0},
};

const tr_flag_t tr_context_flags[] = {
    {"cluster", "SPEC", "the remote tasks; default: none", 0},
    {"listen", "HOST:PORT", "where they reach the local task, if there are any; default: 127.0.0.1:0", 0},
    TR_HTTP_FLAG,
    {"execution", "MODE", "default: sync", 0},
    {"soft-placement", "SWITCH", "default: on", 0},
    {"log-placement", "SWITCH", "default: off", 0},
    {"keep-alive", "DURATION", "how long tasks keep the context of a program that has died; default: 10m", 0},
    {0},
};

// Leaves `*position` as it is if the option is absent. `choices` are separated by '|'.
static tr_status_t choose(const tr_arguments_t *arguments, const char *name, const char *choices, int *position) {
  const char *value = tr_flag(arguments, name);
  if (!value) return TR_OK;
  *position = 0;
  for (tr_str_t rest = tr_str(choices); rest.size; ++*position) {
    if (tr_str_is(tr_str_split(&rest, '|'), value)) return TR_OK;
  }
  return tr_invalid("the option '%s' takes %s, not '%s'", name, choices, value);
}

static tr_status_t choose_one_of_two(const tr_arguments_t *arguments, const char *name, const char *choices,
                                     bool *is_second) {
  int position = *is_second;
  TR_TRY(choose(arguments, name, choices, &position));
  *is_second = position;
  return TR_OK;
}

static tr_status_t read_policies(const tr_arguments_t *arguments, tr_policies_t *policies) {
  int copying = (int)policies->copying;
  int mirroring = (int)policies->mirroring;
  TR_TRY(choose(arguments, "placement", "explicit|warn|silent|silent-for-int32", &copying));
  TR_TRY(choose(arguments, "mirroring", "none|all", &mirroring));
  *policies = (tr_policies_t){(tr_copying_t)copying, (tr_mirroring_t)mirroring};
  return TR_OK;
}

tr_status_t tr_context_options_read(const tr_arguments_t *arguments, tr_context_options_t *out_options) {
  *out_options = (tr_context_options_t){.policies = {TR_COPY_SILENTLY, TR_MIRROR_NONE},
                                        .is_soft = true,
                                        .lifetime = DEFAULT_LIFETIME_SECONDS * TR_SECOND};
  TR_TRY(read_policies(arguments, &out_options->policies));
  TR_TRY(choose_one_of_two(arguments, "execution", "sync|async", &out_options->is_async));
  TR_TRY(choose_one_of_two(arguments, "soft-placement", "off|on", &out_options->is_soft));
  TR_TRY(choose_one_of_two(arguments, "log-placement", "off|on", &out_options->logs_placement));
  TR_TRY(tr_flag_duration(arguments, "keep-alive", &out_options->lifetime));
  TR_REQUIRE(out_options->lifetime >= TR_SECOND, "the option 'keep-alive' must be at least 1s");
  return TR_OK;
}

tr_status_t tr_policies_override(tr_policies_t defaults, tryst_list_t options, const tr_policies_t **out_policies) {
#define BOTH(copying)                                     \
  {                                                       \
    {copying, TR_MIRROR_NONE}, { copying, TR_MIRROR_ALL } \
  }
  static const tr_policies_t all[][2] = {BOTH(TR_COPY_NEVER), BOTH(TR_COPY_AND_WARN), BOTH(TR_COPY_SILENTLY),
                                         BOTH(TR_COPY_ONLY_INT32)};
#undef BOTH
  TR_AUTO_ARGUMENTS arguments = {0};
  TR_TRY(tr_arguments_from_options(TR_FLAG_TABLES(tr_policy_flags), options, &arguments));
  tr_policies_t policies = defaults;
  TR_TRY(read_policies(&arguments, &policies));
  *out_policies = &all[policies.copying][policies.mirroring];
  return TR_OK;
}
