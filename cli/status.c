// `tryst status`.
#include <stdio.h>

#include "api/client.h"
#include "base/clock.h"
#include "cli/status_text.h"
#include "cli/target.h"
#include "monitor/json.h"

enum { CALL_TIMEOUT_SECONDS = 10 };

static tr_status_t show_status(const tr_arguments_t *arguments) {
  TR_AUTO(client) *client = NULL;
  TR_TRY(tr_connect_from_flags(arguments, &client));
  TR_AUTO_ARENA arena = {0};
  Tryst__V1__GetStatusRequest request = TRYST__V1__GET_STATUS_REQUEST__INIT;
  Tryst__V1__ClusterStatus *cluster;
  TR_TRY(tr_blame_target(client, tr_channel_call(client->channel, "/tryst.v1.Monitor/GetStatus", &request,
                                                 tr_deadline_after(CALL_TIMEOUT_SECONDS, TR_SECOND),
                                                 &tryst__v1__cluster_status__descriptor, &arena, &cluster)));
  if (!tr_flag(arguments, "json")) return tr_status_text_print(cluster);
  TR_AUTO_BUF json = {0};
  tr_message_to_json(cluster, &json);
  TR_TRY(tr_buf_status(&json));
  fwrite(json.data, 1, json.size, stdout);
  return TR_OK;
}

const tr_command_t tr_status_command = {
    .name = "status",
    .summary = "show a cluster's tasks and jobs, and what its steps wait for",
    .description =
        "Shows each task's health and protocol, the master's jobs, what each live step is\n"
        "waiting for, and the timeline of a recent step. The status page shows the same.",
    .example = "tryst status --target 127.0.0.1:2220",
    .flag_tables = {tr_target_flags, tr_tls_flags},
    .run = show_status,
};
