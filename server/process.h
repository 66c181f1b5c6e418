#pragma once

#include "monitor/report.h"
#include "tensor/memory.h"

// Adds what a task uses of its machine. `start_time` is monotonic.
void tr_process_report(const tr_memory_t *memory, int64_t start_time, tr_report_t *report);
