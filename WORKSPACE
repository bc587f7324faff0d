workspace(name = "tfpoint")

# These stand in for the repositories of the same names in TensorFlow Serving's workspace.
load("//bazel:wheel.bzl", "highway_from_wheel", "tensorflow_from_wheel")

tensorflow_from_wheel(name = "org_tensorflow")

highway_from_wheel(name = "highway")
