// Runs a transfer of a model's values (graph/model/transfer.h) in a client's session.
#pragma once

#include "api/session.h"

typedef struct {
  tr_status_t (*make)(void *context, tr_transfer_mode_t mode, tr_transfer_t **out_transfer);
  void *context;
} tr_transfer_maker_t;

// Makes a transfer in the best mode that the master knows, and adds its nodes to the session's graph. The caller holds
// the session's mutex, or is its only user. Destroy the transfer whatever the result.
tr_status_t tr_session_add_transfer(tryst_session_t *session, tr_transfer_maker_t maker, int64_t deadline,
                                    tr_transfer_mode_t *out_mode, tr_transfer_t **out_transfer);

// Runs all steps of a transfer whose nodes the session has.
tr_status_t tr_session_run_transfer(tryst_session_t *session, tr_transfer_t *transfer, int64_t deadline);
