load("//tools:layers.bzl", "visible_from")

PUBLIC_HEADERS = [
    "direct_run.h",
    "options.h",
    "packets.h",
    "partition.h",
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
    ),
    hdrs = PUBLIC_HEADERS,
    visibility = visible_from("worker"),
    deps = [
        "//base:sweep",
        "//executor",
        "//rendezvous:remote",
        "//rendezvous/global",
        "//rpc/link",
        "//worker/collective",
    ],
)

# The modules on which TensorFlow's WorkerService is built.
cc_library(
    name = "modules",
    hdrs = [
        "activity.h",
        "env.h",
        "modules.h",
        "partition_internal.h",
        "partition_table.h",
        "run.h",
        "sent_constants.h",
        "session_internal.h",
    ],
    visibility = [
        "//tests/worker:__subpackages__",
        "//worker/tf_compat:__pkg__",
    ],
    deps = [":worker"],
)
