#!/usr/bin/env bash
# Installs Bazel from conda-forge, builds both targets of BUILD, and tests the ops of the result.
# It also builds the server's loader, without the ops and with them, and has it load exports.
# Run it as `make bazel`, which puts an environment with tfpoint on PATH. It needs micromamba.
set -euo pipefail
cd "$(dirname "$0")/.."
work=$(mktemp -d)
trap 'chmod -R u+w "$work"; rm -rf "$work"' EXIT

micromamba create --yes --quiet --prefix "$work/bazel" --override-channels -c conda-forge bazel=7
export JAVA_HOME=$work/bazel/lib/jvm

# Bazel would download these two rule sets, of which the build uses nothing.
mkdir -p "$work"/rules_cc/cc "$work"/rules_java/{java,toolchains}
touch "$work"/rules_{cc,java}/WORKSPACE "$work"/rules_cc/cc/BUILD "$work"/rules_java/{java,toolchains}/BUILD
for rule in cc_binary cc_library cc_toolchain cc_toolchain_suite; do
  printf 'def %s(**arguments):\n    native.%s(**arguments)\n' $rule $rule
done > "$work/rules_cc/cc/defs.bzl"
printf 'def %s(**_):\n    pass\n' rules_java_dependencies rules_java_toolchains \
  > "$work/rules_java/java/repositories.bzl"
printf 'def local_java_repository(**_):\n    pass\n' \
  > "$work/rules_java/toolchains/local_java_repository.bzl"
echo 'JDK_BUILD_TEMPLATE = ""' > "$work/rules_java/toolchains/jdk_build_file.bzl"

options=(
  --experimental_repository_disable_download --noshow_progress --symlink_prefix="$work/link-"
  --spawn_strategy=processwrapper-sandbox,local # The Linux sandbox hides a TensorFlow under /tmp.
  --override_repository=rules_cc="$work/rules_cc"
  --override_repository=rules_java_builtin="$work/rules_java"
)
if python custom_ops/nvcc.py --print-runtime &> /dev/null; then options+=(--config=cuda); fi
"$work/bazel/bin/bazel" --batch --output_base="$work/output" build "${options[@]}" \
  //:ops //:libtfpoint_ops.so //custom_ops/testing:all

# A library in the cache, under the name that fits, is loaded in place of the installed one.
export TFPOINT_CACHE_DIR=$work/cache
name=$(python -c "from tfpoint_custom_ops import builder; print(builder.library_name())" 2> /dev/null)
install -D "$work/link-bin/libtfpoint_ops.so" "$TFPOINT_CACHE_DIR/ops/$name"
tfpoint info --check | tee "$work/info"
grep -qF "$TFPOINT_CACHE_DIR/ops/$name" "$work/info"
TFPOINT_LOADERS=$work/link-bin/custom_ops/testing pytest -q -k "not portable and not xla" \
  tests/ops tests/gpu/test_dispatch.py tests/serving/test_loader.py
