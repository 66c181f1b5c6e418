// Random numbers from the operating system.
#pragma once

#include <stdint.h>

// Returns an unpredictable number that is not zero, for use as an id or a seed.
uint64_t tr_random_id(void);
