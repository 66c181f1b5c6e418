cc_library(
    name = "support",
    testonly = True,
    srcs = [
        "fake_clock.c",
        "support.c",
    ],
    hdrs = [
        "fake_clock.h",
        "gate.h",
        "orders.h",
        "support.h",
    ],
    visibility = ["//tests:__subpackages__"],
    deps = [
        "//base",
        "//third_party:cmocka",
    ],
)

cc_library(
    name = "process",
    testonly = True,
    srcs = ["process.c"],
    hdrs = ["process.h"],
    copts = ["-O0"],
    data = ["//:tryst"],
    visibility = ["//tests:__subpackages__"],
    deps = [":support"],
)

cc_library(
    name = "graphs",
    testonly = True,
    srcs = ["graphs.c"],
    hdrs = ["graphs.h"],
    visibility = ["//tests:__subpackages__"],
    deps = [
        ":support",
        "//graph/passes",
    ],
)

cc_library(
    name = "mock_master",
    testonly = True,
    srcs = ["mock_master.c"],
    hdrs = ["mock_master.h"],
    copts = ["-O0"],
    visibility = ["//tests:__subpackages__"],
    deps = ["//worker"],
)

cc_library(
    name = "fake_peer",
    testonly = True,
    srcs = ["fake_peer.c"],
    hdrs = ["fake_peer.h"],
    visibility = ["//tests:__subpackages__"],
    deps = [
        ":support",
        "//rpc/link",
    ],
)
