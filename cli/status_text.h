// Formats the sections of the status page as text for a terminal.
#pragma once

#include "base/status.h"
#include "proto/status.pb-c.h"

// Prints to standard output.
tr_status_t tr_status_text_print(const Tryst__V1__ClusterStatus *cluster);
