load("//kernels:family.bzl", "kernel_family")

kernel_family(
    deps = [
        "//kernels/common",
        "//graph/passes",
        "//io/checkpoint",
        "//io/files",
        "//kernels/strings",
    ],
)
