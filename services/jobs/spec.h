// What can be said of a job's spec without looking at its graph.
#pragma once

#include "services/jobs/jobs.h"

enum { TR_MAX_REPORTS = 16 };

// Refuses what is wrong with the spec, which may be NULL, and fills in the defaults.
tr_status_t tr_job_spec_complete(Tryst__V1__JobSpec *spec);

// For what comes back in answers: clients refuse a whole message for one string that is not UTF-8.
tr_status_t tr_job_check_text(const char *field, const char *text);
