"""Repositories made of the TensorFlow wheel that `python3` imports."""

_QUERY = """
import json, tensorflow as tf
print(json.dumps({"root": tf.sysconfig.get_lib(), "flags": tf.sysconfig.get_compile_flags()}))
"""

def _find_wheel(context):
    result = context.execute(["python3", "-c", _QUERY])
    if result.return_code:
        fail("python3 cannot import tensorflow:\n" + result.stderr)
    return json.decode(result.stdout)

def _tensorflow(context):
    wheel = _find_wheel(context)
    context.symlink(wheel["root"] + "/include", "tensorflow/core/include")
    context.symlink(
        wheel["root"] + "/libtensorflow_framework.so.2",
        "tensorflow/core/libtensorflow_framework.so.2",
    )
    context.file("tensorflow/core/BUILD", """
cc_library(
    name = "framework",
    srcs = ["libtensorflow_framework.so.2"],
    textual_hdrs = glob(["include/**"], exclude = ["include/external/**", "include/**/* *"]),
    includes = ["include"],
    defines = %r,
    visibility = ["//visibility:public"],
)
""" % [flag[2:] for flag in wheel["flags"] if flag.startswith("-D")])
    context.symlink(
        wheel["root"] + "/libtensorflow_cc.so.2",
        "tensorflow/cc/saved_model/libtensorflow_cc.so.2",
    )
    context.file("tensorflow/cc/saved_model/BUILD", """
cc_library(
    name = "loader",
    srcs = ["libtensorflow_cc.so.2"],
    deps = ["//tensorflow/core:framework"],
    visibility = ["//visibility:public"],
)
""")

def _highway(context):
    external = context.path(_find_wheel(context)["root"] + "/include/external")
    folders = [folder.get_child("hwy") for folder in external.readdir()]
    context.symlink([folder for folder in folders if folder.exists][0], "hwy")
    context.file("BUILD", """
cc_library(
    name = "hwy",
    textual_hdrs = glob(["hwy/**"]),
    includes = ["."],
    visibility = ["//visibility:public"],
)
""")

tensorflow_from_wheel = repository_rule(_tensorflow, environ = ["PATH"])
highway_from_wheel = repository_rule(_highway, environ = ["PATH"])
