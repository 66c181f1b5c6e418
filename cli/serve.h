// Helpers for the commands that start a server.
#pragma once

#include "cli/command.h"
#include "server/server_flags.h"

// Prints "grpc://HOST:PORT" as a line of standard output, with the port that the server really has.
void tr_print_target(const tr_server_t *server);

static inline void tr_server_destroy_indirect(tr_server_t **server) { tr_server_destroy(*server); }
#define TR_AUTO_SERVER TR_CLEANUP(tr_server_destroy_indirect) tr_server_t
