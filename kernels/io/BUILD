load("//kernels:family.bzl", "kernel_family")

kernel_family(deps = [
    "//kernels/bundle",
    "//kernels/common",
    "//kernels/files",
    "//kernels/queues",
    "//kernels/strings",
])
