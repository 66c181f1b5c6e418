load("//tools:layers.bzl", "visible_from")

cc_library(
    name = "server",
    srcs = glob(
        [
            "*.c",
            "*.h",
        ],
        exclude = ["server.h"],
    ),
    hdrs = ["server.h"],
    visibility = visible_from("server"),
    deps = [
        "//kernels",
        "//kernels/plugin",
        "//master",
        "//worker",
    ],
)
