#include "base/env.h"

enum { BLOCKING_STREAM_COUNT = 4, MAX_BLOCKING_STREAM_COUNT = 64 };

tr_status_t tr_env_init(tr_env_t *env) {
  *env = (tr_env_t){0};
  TR_TRY(tr_timers_create(&env->timers));
  tr_streams_options_t options = {
      .name = "tryst-blocking", .count = BLOCKING_STREAM_COUNT, .max_count = MAX_BLOCKING_STREAM_COUNT};
  return tr_streams_create(options, &env->blocking_streams);
}

void tr_env_deinit(tr_env_t *env) {
  tr_streams_destroy(env->blocking_streams);
  tr_timers_destroy(env->timers);
  *env = (tr_env_t){0};
}
