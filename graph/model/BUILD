load("//tools:layers.bzl", "visible_from")

HEADERS = [
    "export.h",
    "export_folder.h",
    "load.h",
    "model.h",
    "model_files.h",
    "node_defs.h",
    "options.h",
    "restore.h",
    "saver.h",
    "transfer.h",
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
