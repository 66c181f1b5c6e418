load("//tools:layers.bzl", "visible_from")

# The modules, lowest first. Each keeps its state in its own .c files, and other folders see only //master's hdrs.
package(default_visibility = ["//tests/master:__pkg__"])

cc_library(
    name = "cluster_view",
    srcs = ["cluster_view.c"],
    hdrs = [
        "cluster_view.h",
        "options.h",
    ],
    deps = [
        "//graph/passes",
        "//rpc/link",
    ],
)

cc_library(
    name = "fan_out",
    srcs = [
        "fan_out.c",
        "task_link.c",
    ],
    hdrs = [
        "fan_out.h",
        "task_link.h",
    ],
    deps = [
        ":cluster_view",
        "//base:sweep",
        "//master/tf_compat",
        "//worker",
    ],
)

cc_library(
    name = "session",
    srcs = [
        "handle.c",
        "sent_constants.c",
        "session.c",
        "session_tasks.c",
    ],
    hdrs = [
        "handle.h",
        "sent_constants.h",
        "session.h",
        "session_internal.h",
        "session_tasks.h",
    ],
    deps = [":fan_out"],
)

cc_library(
    name = "prepared_graph",
    srcs = [
        "feed_keeping.c",
        "feed_keeping.h",
        "preparation.c",
        "preparation.h",
        "prepared_graph.c",
    ],
    hdrs = [
        "partitioned_graph.h",
        "prepared_graph.h",
        "prepared_graph_internal.h",
    ],
    deps = [":session"],
)

cc_library(
    name = "graph_cache",
    srcs = ["graph_cache.c"],
    hdrs = ["graph_cache.h"],
    deps = [":prepared_graph"],
)

cc_library(
    name = "step",
    srcs = [
        "partial_run.c",
        "partial_run.h",
        "step.c",
        "step_monitor.c",
        "step_tasks.c",
    ],
    hdrs = [
        "run_call.h",
        "step.h",
        "step_internal.h",
        "step_monitor.h",
        "step_tasks.h",
    ],
    deps = [":prepared_graph"],
)

cc_library(
    name = "session_manager",
    srcs = ["session_manager.c"],
    hdrs = ["session_manager.h"],
    deps = [
        ":graph_cache",
        ":step",
    ],
)

cc_library(
    name = "expiry",
    srcs = ["expiry.c"],
    hdrs = ["expiry.h"],
    deps = [":session_manager"],
)

cc_library(
    name = "service",
    srcs = [
        "callable_methods.c",
        "cluster_methods.c",
        "early_reply.c",
        "early_reply.h",
        "handle_feeds.c",
        "handle_feeds.h",
        "run_methods.c",
        "session_methods.c",
    ],
    hdrs = ["service.h"],
    deps = [":session_manager"],
)

cc_library(
    name = "master",
    srcs = ["master.c"],
    hdrs = [
        "cluster_view.h",
        "master.h",
        "options.h",
        "partitioned_graph.h",
        "prepared_graph.h",
        "run_call.h",
        "session.h",
        "step.h",
    ],
    visibility = visible_from("master"),
    deps = [
        ":expiry",
        ":service",
    ],
)
