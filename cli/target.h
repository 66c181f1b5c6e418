// Connects a command to a running master.
#pragma once

#include "api/api.h"
#include "api/client.h"
#include "cli/command.h"

// The flags --target and --json. A command that takes them also takes `tr_tls_flags`.
extern const tr_flag_t tr_target_flags[];

// Connects to --target, or else to $TRYST_TARGET.
tr_status_t tr_connect_from_flags(const tr_arguments_t *arguments, tryst_client_t **out_client);
