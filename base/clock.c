#include "base/clock.h"

int64_t (*tr_clock_replacement)(void);
