load("//tools:layers.bzl", "visible_from")

HEADERS = [
    "load.h",
    "model.h",
    "node_defs.h",
    "options.h",
    "unfed_inputs.h",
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
        "//graph/passes",
        "//io/checkpoint",
        "//io/files",
        "//proto:services",
    ],
)
