#include "base/status.h"

#include "base/alloc.h"
#include "tryst/tryst.h"

const char *tryst_version(void) { return TRYST_VERSION; }

void tryst_free(void *text) { tr_free(text); }

tryst_code_t tryst_status_code(tryst_status_t status) { return (tryst_code_t)tr_status_code(status); }

const char *tryst_status_message(tryst_status_t status) { return tr_status_message(status); }

void tryst_status_free(tryst_status_t status) { tr_status_free(status); }
