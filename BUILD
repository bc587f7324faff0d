# The compiled ops, from the same sources as setup.py. See docs/bazel.md.

package(default_visibility = ["//visibility:public"])

# Highway's headers. TensorFlow's workspace has them, under a name that differs between releases.
label_flag(
    name = "highway",
    build_setting_default = "@highway//:hwy",
)

config_setting(
    name = "with_cuda",
    define_values = {"tfpoint_cuda": "true"},
)

HEADERS = glob(
    ["custom_ops/**/*.h"],
    exclude = ["custom_ops/testing/**"],
)

CPU_SOURCES = glob(["custom_ops/cpu/*.cc"])

CUDA_SOURCES = glob(["custom_ops/cuda/*.cu"])

cc_library(
    name = "cpu_kernels",
    srcs = CPU_SOURCES,
    hdrs = HEADERS,
    copts = [
        "-O3",
        "-ffp-contract=off",
    ],
    includes = ["custom_ops"],
    # Each kernel file includes itself once for each vector width.
    textual_hdrs = CPU_SOURCES,
    visibility = ["//visibility:private"],
    deps = [":highway"],
    alwayslink = True,
)

# nvcc comes from the machine, so these run outside the sandbox.
[genrule(
    name = source.split("/")[-1].replace(".", "_"),
    srcs = [source] + HEADERS,
    outs = [source + ".pic.o"],
    cmd = "python3 $(location custom_ops/nvcc.py) -c $(location %s) -o $@" % source,
    local = True,
    tags = ["manual"],
    tools = ["custom_ops/nvcc.py"],
) for source in CUDA_SOURCES]

genrule(
    name = "cuda_runtime",
    outs = ["libcudart_static.a"],
    cmd = "cp \"$$(python3 $(location custom_ops/nvcc.py) --print-runtime)\" $@",
    local = True,
    tags = ["manual"],
    tools = ["custom_ops/nvcc.py"],
)

cc_import(
    name = "cudart",
    static_library = "libcudart_static.a",
    tags = ["manual"],
)

cc_library(
    name = "cuda_kernels",
    srcs = [source + ".pic.o" for source in CUDA_SOURCES],
    defines = ["TFPOINT_WITH_CUDA"],
    linkopts = [
        "-ldl",
        "-lrt",
        "-lpthread",
        "-Wl,--exclude-libs,libcudart_static.a",
    ],
    linkstatic = True,
    tags = ["manual"],
    visibility = ["//visibility:private"],
    deps = [":cudart"],
)

# For TensorFlow Serving: add this to SUPPORTED_TENSORFLOW_OPS.
cc_library(
    name = "ops",
    srcs = glob(["custom_ops/ops/*.cc"]),
    # CUDA's runtime must come before TensorFlow, which has stubs of the same names.
    deps = [":cpu_kernels"] + select({
        ":with_cuda": [":cuda_kernels"],
        "//conditions:default": [],
    }) + ["@org_tensorflow//tensorflow/core:framework"],
    alwayslink = True,
)

# For tf.load_op_library.
cc_binary(
    name = "libtfpoint_ops.so",
    linkshared = True,
    deps = [":ops"],
)
