load("//tools:layers.bzl", "visible_from")

genrule(
    name = "assets",
    srcs = glob(["page/*"]) + ["//proto:descriptors.pb"],
    outs = ["assets.c"],
    cmd = "$(location embed) $(SRCS) >$@",
    tools = ["embed"],
)

HEADERS = [
    "address.h",
    "embedded.h",
    "arguments.h",
    "security.h",
    "server.h",
    "server_flags.h",
]

cc_library(
    name = "server",
    srcs = glob(
        [
            "*.c",
            "*.h",
        ],
        exclude = HEADERS,
    ) + ["assets.c"],
    hdrs = HEADERS,
    visibility = visible_from("server"),
    deps = [
        "//base:heap",
        "//base:on_demand",
        "//services/eager",
        "//services/jobs",
        "//kernels",
        "//kernels/plugin",
        "//master",
        "//worker",
        "//worker/tf_compat",
    ],
)
