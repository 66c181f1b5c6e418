load("//tools:layers.bzl", "visible_from")

cc_library(
    name = "worker",
    srcs = glob(
        [
            "*.c",
            "*.h",
        ],
        exclude = ["worker.h"],
    ),
    hdrs = ["worker.h"],
    visibility = visible_from("worker"),
    deps = [
        "//executor",
        "//rpc",
    ],
)
