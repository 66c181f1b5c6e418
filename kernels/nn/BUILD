load("//kernels:family.bzl", "kernel_family")

kernel_family(
    copts = ["-ffp-contract=fast"],
    deps = [
        "//kernels/common",
        "//kernels/linalg",
        "//kernels/math",
    ],
)
