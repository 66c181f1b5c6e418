#include "cli/command.h"

const tr_command_t *const tr_commands[] = {
    &tr_worker_command,  &tr_master_command,
    &tr_local_command,   &tr_run_command,
    &tr_submit_command,  &tr_wait_command,
    &tr_jobs_command,    &tr_cancel_command,
    &tr_delete_command,  &tr_status_command,
    &tr_inspect_command, &tr_ops_command,
    &tr_certs_command,   NULL,
};
