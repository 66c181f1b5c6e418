load("//tools:tests.bzl", "cmocka_tests")

cc_library(
    name = "targets",
    testonly = True,
    srcs = glob(
        ["*.c"],
        exclude = [
            "*_test.c",
            "fuzzer.c",
        ],
    ),
    hdrs = glob(["*.h"]),
    copts = ["-O0"],
    linkopts = ["-Wl,--wrap=crc32_iscsi,--wrap=grpc_channel_create"],
    deps = [
        "//base:heap",
        "//cli",
        "//executor",
        "//kernels",
        "//io/checkpoint",
        "//io/s3",
        "//tests/support:graphs",
        "//tests/support:mock_master",
    ],
    alwayslink = True,
)

# `run` builds this, with --config=fuzz.
cc_binary(
    name = "fuzzer",
    testonly = True,
    srcs = ["fuzzer.c"],
    linkopts = ["-fsanitize=fuzzer"],
    tags = ["manual"],
    deps = [":targets"],
)

cmocka_tests(
    size = "medium",
    deps = [":targets"],
)
