#include "base/random.h"

#include <sys/random.h>

uint64_t tr_random_id(void) {
  uint64_t id = 0;
  while (getrandom(&id, sizeof id, 0) != sizeof id || id == 0) continue;
  return id;
}
