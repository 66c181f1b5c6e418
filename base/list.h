// An intrusive, circular, doubly linked list. The same type serves as the head of a list, which needs tr_list_init, and
// as the link inside an item. A zeroed link is on no list.
#pragma once

#include <stdbool.h>

#include "base/macros.h"

typedef struct tr_list {
  struct tr_list *previous;
  struct tr_list *next;
} tr_list_t;

static inline void tr_list_init(tr_list_t *list) { list->previous = list->next = list; }
static inline bool tr_list_is_empty(const tr_list_t *list) { return list->next == list; }
static inline tr_list_t *tr_list_first(const tr_list_t *list) { return list->next == list ? NULL : list->next; }

static inline void tr_list_append(tr_list_t *list, tr_list_t *link) {
  *link = (tr_list_t){list->previous, list};
  list->previous->next = link;
  list->previous = link;
}

static inline void tr_list_prepend(tr_list_t *list, tr_list_t *link) { tr_list_append(list->next, link); }

// Takes `link` off its list. Returns false if it was on none.
static inline bool tr_list_unlink(tr_list_t *link) {
  if (!link->next) return false;
  link->previous->next = link->next;
  link->next->previous = link->previous;
  *link = (tr_list_t){0};
  return true;
}

static inline tr_list_t *tr_list_pop(tr_list_t *list) {
  tr_list_t *first = tr_list_first(list);
  if (first) tr_list_unlink(first);
  return first;
}

// Loops over a list. The body of the loop may unlink `link`, but no other item.
#define TR_LIST_FOR_EACH(link, list)                                              \
  for (tr_list_t *link = (list)->next, *link##_next = link->next; link != (list); \
       link = link##_next, link##_next = link->next)
