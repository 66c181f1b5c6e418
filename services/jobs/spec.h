// The checks of a submitted job's spec that do not need its graph, and the spec's defaults.
#pragma once

#include "base/status.h"
#include "proto/jobs.pb-c.h"

enum { TR_MAX_REPORTS = 16 };

// Refuses a spec that is NULL, inconsistent or beyond the limits, and fills in the defaults.
tr_status_t tr_job_spec_complete(Tryst__V1__JobSpec *spec);

// Refuses a text that is too long or not UTF-8. Use it for whatever comes back in a response, because a client refuses
// a whole message if one of its strings is not UTF-8. The error names `field`.
tr_status_t tr_job_check_text(const char *field, const char *text);
