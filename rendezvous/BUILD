load("//tools:layers.bzl", "visible_from")

WORKER_FILES = [
    "pull*",
    "routes.c",
]

filegroup(
    name = "worker_files",
    srcs = glob(WORKER_FILES),
    visibility = ["//worker:__pkg__"],
)

cc_library(
    name = "rendezvous",
    srcs = glob(["*.c"], exclude = WORKER_FILES),
    hdrs = glob(["*.h"], exclude = WORKER_FILES),
    visibility = visible_from("rendezvous"),
    deps = [
        "//graph:node",
        "//monitor",
        "//rpc/link",
        "//tensor",
    ],
)
