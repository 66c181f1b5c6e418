load("//tools:layers.bzl", "visible_from")

cc_library(
    name = "master",
    srcs = glob(
        [
            "*.c",
            "*.h",
        ],
        exclude = ["master.h"],
    ),
    hdrs = ["master.h"],
    visibility = visible_from("master"),
    deps = [
        "//graph",
        "//rpc",
    ],
)
