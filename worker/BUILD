load("//tools:layers.bzl", "visible_from")

PUBLIC_HEADERS = [
    "direct_run.h",
    "keyed.h",
    "packets.h",
    "session.h",
    "worker.h",
]

cc_library(
    name = "worker",
    srcs = glob(
        [
            "*.c",
            "*.h",
        ],
        exclude = PUBLIC_HEADERS,
    ) + ["//rendezvous:worker_files", "//worker/tf_compat:worker_files"],
    hdrs = PUBLIC_HEADERS,
    visibility = visible_from("worker"),
    deps = [
        "//base:sweep",
        "//worker/collective",
        "//executor",
        "//rendezvous/global",
        "//rpc/link",
    ],
)
