cc_library(
    name = "cli",
    srcs = glob(
        ["*.c"],
        exclude = ["main.c"],
    ),
    hdrs = glob(["*.h"]),
    visibility = [
        "//:__pkg__",
        "//tests:__subpackages__",
    ],
    deps = [
        "//client",
        "//graph:cluster",
        "//kernels",
        "//kernels/plugin",
        "//server",
    ],
)

exports_files(["main.c"])
