#include "cli/parent.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "base/str.h"

#define VARIABLE "TRYST_PARENT"

tr_status_t tr_parent_attach(void) {
  const char *text = getenv(VARIABLE);
  if (!text) return TR_OK;
  if (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0) return tr_system_error(errno, VARIABLE);
  int32_t parent;
  TR_REQUIRE(tr_str_to_index(tr_str(text), &parent) && parent == getppid(), VARIABLE "=%s is not this process's parent",
             text);
  return TR_OK;
}

bool tr_parent_report(tr_status_t status) {
  return getenv(VARIABLE) && dprintf(STDOUT_FILENO, "%d %s\n", tr_status_code(status), tr_status_message(status)) > 0;
}
