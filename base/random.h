#pragma once

#include <stdint.h>

// An unpredictable, non-zero number from the kernel, for ids and seeds.
uint64_t tr_random_id(void);
