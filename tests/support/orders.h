// Walks through all orders of a few events.
#pragma once

#include <stdbool.h>
#include <stdio.h>

// Turns `events` into the next permutation in lexical order. Start from ascending numbers. Returns false after the
// last.
static inline bool test_next_order(int *events, int count) {
  int pivot = count - 2;
  while (pivot >= 0 && events[pivot] > events[pivot + 1]) pivot--;
  if (pivot < 0) return false;
  int larger = count - 1;
  while (events[larger] < events[pivot]) larger--;
  int swapped = events[pivot];
  events[pivot] = events[larger];
  events[larger] = swapped;
  for (int low = pivot + 1, high = count - 1; low < high; low++, high--) {
    swapped = events[low];
    events[low] = events[high];
    events[high] = swapped;
  }
  return true;
}

// Writes the first `count` events' names, for a failure's message. The text lasts until the next call.
static inline const char *test_order_text(const int *events, int count, const char *const *names) {
  static char text[256];
  int size = 0;
  text[0] = '\0';
  for (int i = 0; i < count; i++) size += snprintf(text + size, sizeof text - (size_t)size, " %s", names[events[i]]);
  return text;
}
