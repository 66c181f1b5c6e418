// Reports what a server's process uses of its machine.
#pragma once

#include "monitor/report.h"
#include "tensor/memory.h"

// Adds the uptime, the memory use and the CPU time to the report. `start_time` is on the monotonic clock.
void tr_process_report(const tr_memory_t *memory, int64_t start_time, tr_report_t *report);
