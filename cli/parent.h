// Lets a program own a server that it starts, as the Python package does. It sets TRYST_PARENT to its own process id.
// The kernel then kills this process when the thread that started it ends, even if this process is frozen. A failure is
// printed on standard output, as its code's number and its message, where the program waits for the target.
#pragma once

#include "base/status.h"

// Fails if the parent has ended already. Does nothing without TRYST_PARENT.
tr_status_t tr_parent_attach(void);

// Borrows `status`. Returns whether there is a parent, and it has been told.
bool tr_parent_report(tr_status_t status);
