// A graph in a session on embedded tasks.
#pragma once

#include "api/api.h"

typedef struct {
  tryst_graph_t *graph;
  tryst_client_t *client;
  tryst_session_t *session;
} scene_t;

static inline void close_scene(scene_t *scene) {
  tryst_session_destroy(scene->session);
  tryst_client_destroy(scene->client);
  tryst_graph_destroy(scene->graph);
}

#define AUTO_SCENE TR_CLEANUP(close_scene) scene_t
