#include "rpc/grpc/hang_up.h"

#include "base/alloc.h"
#include "base/clock.h"

// gRPC ends an attempt after 20 s and begins the next at once, so the channel must go just before that.
#define MAX_AGE (19500 * TR_MILLISECOND)
#define WATCH_TIME (100 * TR_MILLISECOND)  // A watch cannot be cancelled, so this delays a loop that is ending.

typedef struct {
  tr_event_t event;
  tr_event_loop_t *loop;
  tr_dial_t dial;
} lingerer_t;

static void on_watch_end(tr_event_t *event, TR_UNUSED bool has_changed) {
  lingerer_t lingerer = *TR_CONTAINER_OF(event, lingerer_t, event);
  tr_free(TR_CONTAINER_OF(event, lingerer_t, event));
  tr_hang_up(lingerer.loop, lingerer.dial);
  tr_event_loop_remove_user(lingerer.loop);
}

void tr_hang_up(tr_event_loop_t *loop, tr_dial_t dial) {
  bool lingers = !loop->is_ending && tr_now() - dial.time < MAX_AGE && tr_dial_state(&dial) == GRPC_CHANNEL_CONNECTING;
  lingerer_t *lingerer = lingers ? TR_NEW(lingerer_t) : NULL;
  if (!lingerer) {
    tr_dial_close(&dial);
    return;
  }
  *lingerer = (lingerer_t){.loop = loop, .dial = dial};
  tr_event_loop_add_user(loop);
  grpc_channel_watch_connectivity_state(dial.channel, GRPC_CHANNEL_CONNECTING, tr_grpc_deadline(tr_now() + WATCH_TIME),
                                        loop->queue, tr_event_tag(&lingerer->event, on_watch_end));
}
