# It needs a store, so test_interface.py runs it.
cc_binary(
    name = "interface",
    testonly = True,
    srcs = ["interface.c"],
    copts = ["-O0"],
    deps = [
        "//io/files",
        "//io/s3",
        "//tests/support",
    ],
)
