load("//kernels:family.bzl", "kernel_family")

kernel_family(deps = [
    "//io/checkpoint",
    "//kernels/common",
    "//kernels/data/core",
    "//kernels/io",
    "//kernels/queues",
    "//kernels/tables",
    "//kernels/training",
])
