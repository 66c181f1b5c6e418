#include "api/eager/context.h"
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

tr_status_t tr_context_read_options(tryst_context_t *context, const tr_arguments_t *arguments) {
  context->policies = (tr_policies_t){TR_COPY_SILENTLY, TR_MIRROR_NONE};
  context->is_soft = true;
  context->lifetime = DEFAULT_LIFETIME_SECONDS * TR_SECOND;
  TR_TRY(read_policies(arguments, &context->policies));
  TR_TRY(choose_one_of_two(arguments, "execution", "sync|async", &context->is_async));
  TR_TRY(choose_one_of_two(arguments, "soft-placement", "off|on", &context->is_soft));
  TR_TRY(choose_one_of_two(arguments, "log-placement", "off|on", &context->logs_placement));
  TR_TRY(tr_flag_duration(arguments, "keep-alive", &context->lifetime));
  TR_REQUIRE(context->lifetime >= TR_SECOND, "the option 'keep-alive' must be at least 1s");
  int error_number = pthread_key_create(&context->thread_policies, NULL);
  context->has_key = !error_number;
  return error_number ? tr_system_error(error_number, "this process has too many eager contexts") : TR_OK;
}

// A thread's value points to a constant, so that there is nothing to free when the thread or the context ends.
tryst_status_t tryst_context_set_thread_options(tryst_context_t *context, tryst_list_t options) {
#define BOTH(copying)                                     \
  {                                                       \
    {copying, TR_MIRROR_NONE}, { copying, TR_MIRROR_ALL } \
  }
  static const tr_policies_t all[][2] = {BOTH(TR_COPY_NEVER), BOTH(TR_COPY_AND_WARN), BOTH(TR_COPY_SILENTLY),
                                         BOTH(TR_COPY_ONLY_INT32)};
#undef BOTH
  TR_AUTO_ARGUMENTS arguments = {0};
  TR_TRY(tr_arguments_from_options(TR_FLAG_TABLES(tr_policy_flags), options, &arguments));
  tr_policies_t policies = context->policies;
  TR_TRY(read_policies(&arguments, &policies));
  return pthread_setspecific(context->thread_policies, &all[policies.copying][policies.mirroring]) ? tr_out_of_memory()
                                                                                                   : TR_OK;
}

tr_policies_t tr_context_policies(const tryst_context_t *context) {
  const tr_policies_t *own = pthread_getspecific(context->thread_policies);
  return own ? *own : context->policies;
}
