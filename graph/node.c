#include "graph/node.h"

const tr_attr_t *tr_node_attr(const tr_node_t *node, const char *name) {
  for (int i = node->attrs.count - 1; i >= 0; i--) {  // In a map on the wire, the last entry wins.
    const tr_attr_entry_t *entry = node->attrs.items[i];
    if (entry->value && strcmp(entry->key, name) == 0) return entry->value;
  }
  const tr_attr_def_t *def = node->op ? tr_op_find_attr(node->op, name) : NULL;
  return def ? def->default_value : NULL;
}

const tr_attr_list_t *tr_attr_list(const tr_node_t *node, const char *name) {
  static const tr_attr_list_t empty = TENSORFLOW__ATTR_VALUE__LIST_VALUE__INIT;
  const tr_attr_t *attr = tr_node_optional_attr(node, name, TR_ATTR_KIND(LIST));
  return attr ? attr->list : &empty;
}

int tr_attr_choice(const tr_node_t *node, const char *name) {
  const tr_attr_def_t *def = tr_op_find_attr(node->op, name);
  for (int i = 0; i < def->choices.count; i++) {
    if (tr_str_is(tr_attr_string(node, name), def->choices.items[i])) return i;
  }
  return -1;
}

const tr_attr_t *tr_node_optional_attr(const tr_node_t *node, const char *name, tr_attr_kind_t kind) {
  const tr_attr_t *attr = tr_node_attr(node, name);
  return attr && attr->value_case == kind ? attr : NULL;
}

tr_status_t tr_node_blame(const char *node_name, tr_status_t status) {
  status = tr_status_append(status, "\n\t [[{{node %s}}]]", node_name);
  return tr_status_blame(status, (tr_origin_t){.node = node_name});
}
