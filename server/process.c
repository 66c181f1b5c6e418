#include "server/process.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

// Returns zero if the size cannot be read. The file's second number is the count of resident pages.
static uint64_t resident_bytes(void) {
  char text[128];
  FILE *file = fopen("/proc/self/statm", "re");
  const char *second = file && fgets(text, sizeof text, file) ? strchr(text, ' ') : NULL;
  if (file) fclose(file);
  return second ? strtoull(second, NULL, 10) * (uint64_t)sysconf(_SC_PAGESIZE) : 0;
}

void tr_process_report(const tr_memory_t *memory, int64_t start_time, tr_report_t *report) {
  Tryst__V1__TaskStatus *fields = &report->fields;
  fields->uptime_seconds = tr_seconds(tr_now() - start_time);
  fields->memory_bytes = tr_memory_in_use(memory);
  fields->memory_limit_bytes = tr_memory_limit(memory);
  fields->resident_bytes = resident_bytes();
  tr_report_gauge(report, (tr_metric_t){"tryst_memory_bytes", "Memory in tensors.", {0}}, (double)fields->memory_bytes);
  tr_report_gauge(report, (tr_metric_t){"tryst_memory_limit_bytes", "The budget for tensors.", {0}},
                  (double)fields->memory_limit_bytes);
  tr_report_gauge(report, (tr_metric_t){"process_resident_memory_bytes", "Resident memory.", {0}},
                  (double)fields->resident_bytes);
  tr_report_gauge(report, (tr_metric_t){"process_start_time_seconds", "When it started, in seconds since 1970.", {0}},
                  round(tr_seconds(tr_wall_time()) - fields->uptime_seconds));
  tr_report_seconds(report, (tr_metric_t){"process_cpu_seconds_total", "User and system time.", {0}},
                    tr_read_clock(CLOCK_PROCESS_CPUTIME_ID));
}
