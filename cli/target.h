// How the commands that need a running master find it.
#pragma once

#include "api/api.h"
#include "cli/command.h"

// --target, --json. The commands also take `tr_tls_flags`.
extern const tr_flag_t tr_target_flags[];

// Connects to --target, or else to $TRYST_TARGET.
tr_status_t tr_connect_from_flags(const tr_arguments_t *arguments, tryst_client_t **out_client);

// Consumes `status`, and names the target if that could not be reached or is not Tryst.
tr_status_t tr_blame_target(const tryst_client_t *client, tr_status_t status);
