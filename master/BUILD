load("//tools:layers.bzl", "visible_from")

# A server needs only the first. Jobs run their steps through the others.
HEADERS = [
    "master.h",
    "prepared_graph.h",
    "step_monitor.h",
    "cluster_view.h",
    "session.h",
    "state.h",
    "step.h",
]

cc_library(
    name = "master",
    srcs = glob(
        [
            "*.c",
            "*.h",
            "tf_compat/*.c",
        ],
        exclude = HEADERS,
    ),
    hdrs = HEADERS,
    visibility = visible_from("master"),
    deps = [
        "//base:sweep",
        "//graph/passes",
        "//rpc/link",
        "//worker",
    ],
)
