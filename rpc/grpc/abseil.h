// Turns off a debugging aid of Abseil, whose mutexes gRPC uses.
#pragma once

// Debian builds Abseil with a deadlock detector that is on by default and slows every lock.
void tr_abseil_skip_deadlock_checks(void);
