extern "C" {
#include "rpc/grpc/abseil.h"
}

#include <absl/synchronization/mutex.h>

void tr_abseil_skip_deadlock_checks(void) { absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore); }
