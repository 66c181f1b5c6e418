// What the commands that start servers share.
#pragma once

#include "cli/command.h"
#include "server/server.h"

extern const tr_flag_t tr_server_flags[];

// Reads `tr_server_flags`, and --listen if the command has it. The options borrow from the arguments.
tr_status_t tr_server_options_from_flags(const tr_arguments_t *arguments, tr_server_options_t *out_options);

// Prints "grpc://HOST:PORT" as a line of standard output, with the port that the server really has.
void tr_print_target(const tr_server_options_t *options, const tr_server_t *server);

static inline void tr_server_destroy_indirect(tr_server_t **server) { tr_server_destroy(*server); }
#define TR_AUTO_SERVER TR_CLEANUP(tr_server_destroy_indirect) tr_server_t
