load("//tools:layers.bzl", "visible_from")

HEADERS = [
    "load.h",
    "model.h",
    "node_defs.h",
]

cc_library(
    name = "model",
    srcs = glob(
        [
            "*.c",
            "*.h",
        ],
        exclude = HEADERS,
    ),
    hdrs = HEADERS,
    visibility = visible_from("graph/model"),
    deps = [
        "//graph",
        "//io/checkpoint",
        "//io/files",
        "//proto:services",
    ],
)
