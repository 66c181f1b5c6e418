load("//tools:layers.bzl", "visible_from")

cc_library(
    name = "client",
    srcs = glob(["*.c"]),
    hdrs = glob(["*.h"]),
    visibility = visible_from("client"),
    deps = [
        "//graph:cluster",
        "//graph:node",
        "//rpc",
        "//server",
        "//tensor",
    ],
)
