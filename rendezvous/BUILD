load("//tools:layers.bzl", "visible_from")

cc_library(
    name = "rendezvous",
    srcs = glob(["*.c"]),
    hdrs = glob(["*.h"]),
    visibility = visible_from("rendezvous"),
    deps = [
        "//graph:node",
        "//monitor",
        "//rpc/link",
        "//tensor",
    ],
)
