#include "io/s3/xml.h"

#include <expat.h>

#include "base/buf.h"

enum { MAX_DEPTH = 16 };

typedef struct {
  XML_Parser parser;
  tr_arena_t *arena;
  tr_xml_t *open[MAX_DEPTH];
  const tr_xml_t **links[MAX_DEPTH + 1];  // Where the next element of each depth goes.
  int depth;
  tr_buf_t text;
  tr_status_t failure;
} builder_t;

static void fail(builder_t *builder, tr_status_t status) {
  tr_status_keep_first(&builder->failure, status);
  XML_StopParser(builder->parser, false);
}

static tr_status_t malformed(const char *reason) {
  return tr_error(TR_UNAVAILABLE, "the server's answer is not the XML that was expected: %s", reason);
}

static tr_status_t open_element(builder_t *builder, const char *name) {
  if (builder->depth == MAX_DEPTH) return malformed("it is too deep");
  tr_xml_t *element = TR_ARENA_NEW(builder->arena, tr_xml_t, 1);
  if (!element || !(element->name = tr_arena_strdup(builder->arena, tr_str(name)))) return tr_out_of_memory();
  *builder->links[builder->depth] = element;
  builder->links[builder->depth] = &element->next;
  builder->open[builder->depth++] = element;
  builder->links[builder->depth] = &element->children;
  builder->text.size = 0;
  return TR_OK;
}

static void on_start(void *context, const char *name, TR_UNUSED const char **attributes) {
  tr_status_t status = open_element(context, name);
  if (status) fail(context, status);
}

static void on_text(void *context, const char *text, int size) {
  tr_buf_append(&((builder_t *)context)->text, text, (size_t)size);
}

static void on_end(void *context, TR_UNUSED const char *name) {
  builder_t *builder = context;
  if (builder->failure) return;  // A stopped parser still ends an empty element.
  tr_xml_t *element = builder->open[--builder->depth];
  element->text = element->children ? "" : tr_arena_strdup(builder->arena, tr_buf_str(&builder->text));
  if (!element->text || builder->text.failed) fail(builder, tr_out_of_memory());
}

// Without a DOCTYPE there are no entities, so the tree cannot be much larger than the document.
static void on_doctype(void *context, TR_UNUSED const char *name, TR_UNUSED const char *system_id,
                       TR_UNUSED const char *public_id, TR_UNUSED int has_subset) {
  fail(context, malformed("it has a DOCTYPE"));
}

tr_status_t tr_xml_parse(tr_str_t document, tr_arena_t *arena, const tr_xml_t **out_root) {
  *out_root = NULL;
  // During a long operation, S3 keeps the connection alive with white space, which may come before the declaration.
  while (tr_str_consume(&document, " ") || tr_str_consume(&document, "\n") || tr_str_consume(&document, "\r")) continue;
  const tr_xml_t *root = NULL;
  builder_t builder = {.parser = XML_ParserCreate(NULL), .arena = arena, .links = {&root}};
  if (!builder.parser) return tr_out_of_memory();
  XML_SetUserData(builder.parser, &builder);
  XML_SetElementHandler(builder.parser, on_start, on_end);
  XML_SetCharacterDataHandler(builder.parser, on_text);
  XML_SetStartDoctypeDeclHandler(builder.parser, on_doctype);
  if (XML_Parse(builder.parser, document.data, (int)document.size, true) != XML_STATUS_OK)
    tr_status_keep_first(&builder.failure, malformed(XML_ErrorString(XML_GetErrorCode(builder.parser))));
  XML_ParserFree(builder.parser);
  tr_buf_deinit(&builder.text);
  if (!builder.failure) *out_root = root;
  return builder.failure;
}

const tr_xml_t *tr_xml_child(const tr_xml_t *parent, const char *name) {
  const tr_xml_t *child = parent ? parent->children : NULL;
  while (child && strcmp(child->name, name) != 0) child = child->next;
  return child;
}

const char *tr_xml_text(const tr_xml_t *parent, const char *name) {
  const tr_xml_t *child = tr_xml_child(parent, name);
  return child ? child->text : "";
}
