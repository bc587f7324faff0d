#!/usr/bin/env bash
# Installs the last commit in each of the ways that tend to break, and checks the ops after each.
# It takes up to twenty minutes, and needs nvcc, clang++, aarch64-linux-gnu-g++ and unshare.
set -euo pipefail
repository=$(git -C "$(dirname "$0")" rev-parse --show-toplevel)
work="$(mktemp -d)/with spaces"
trap 'rm -rf "$(dirname "$work")"' EXIT
git clone --quiet "$repository" "$work/source"
cd "$work"
"python$(cat source/.python-version)" -m venv venv
export PATH="$work/venv/bin:$PATH" TFPOINT_CACHE_DIR="$work/cache" PIP_QUIET=2

step() {
  echo "== $* (${SECONDS} s in)"
  rm -rf source/build cache
}

reinstall() { pip install --force-reinstall --no-deps --no-cache-dir "$@"; }

# Each argument is a pattern that `tfpoint info --check` must print.
expect() {
  tfpoint info --check > info.txt 2>&1 || { cat info.txt; exit 1; }
  for pattern in "$@"; do
    grep -qE "$pattern" info.txt || { echo "expected: $pattern"; cat info.txt; exit 1; }
  done
}

installed=("backend: +native" "library: .*site-packages")

trains() {
  tfpoint train-cls --epochs 1 --num-points 32 --out "run-$1" > training.txt 2>&1
  grep "native backend" training.txt
}

step "TensorFlow 2.22.0, from a folder"
pip install setuptools "numpy<2.6" tensorflow==2.22.0
pip install --no-build-isolation ./source
expect "TensorFlow: +2\.22\.0" "${installed[@]}" "CUDA kernels: +built"

step "Upgraded to 2.22.1; read-only site-packages; two imports at once"
pip install tensorflow==2.22.1
unshare --map-root-user --mount bash -ec '
  mount --bind -o ro venv venv
  if touch venv/written 2> /dev/null; then exit 1; fi
  for name in first second; do
    python -c "import tfpoint; print(tfpoint.ops.current_backend())" > $name.txt 2>&1 &
  done
  wait'
[[ $(cat first.txt second.txt | grep -c "is compiling") == 1 ]]
[[ $(cat first.txt second.txt | grep -cx native) == 2 ]]
expect "TensorFlow: +2\.22\.1" "backend: +native" "library: .*/cache/" "CUDA kernels: +built"

step "From a wheel"
pip wheel --no-deps --wheel-dir wheels ./source
reinstall wheels/*.whl
expect "${installed[@]}" "CUDA kernels: +built"
trains wheel

step "From an sdist, with no nvcc"
(cd source && python -c "from setuptools import build_meta; build_meta.build_sdist('..')" > /dev/null 2>&1)
NVCC=absent reinstall --no-build-isolation tfpoint-*.tar.gz
expect "${installed[@]}" "CUDA kernels: +not built"
trains sdist

step "From a git URL, with clang and an nvcc that fails"
CXX=clang++ NVCC=false reinstall --no-build-isolation "git+file://${work// /%20}/source"
expect "${installed[@]}" "CUDA kernels: +not built"
grep -q clang venv/lib/*/site-packages/tfpoint_custom_ops/*.so
trains git

step "No compiler"
(
  PATH="$work/venv/bin" reinstall --no-build-isolation ./source
  tfpoint() { PATH="$work/venv/bin" command tfpoint "$@"; }
  expect "backend: +portable" "no C\+\+ compiler.*tfpoint build"
)

step "A compiler that fails"
(
  export CXX=false NVCC=
  reinstall --no-build-isolation ./source
  expect "backend: +portable" "false failed on.*tfpoint build"
)

step "The CPU kernels, for aarch64"
highway=(venv/lib/*/site-packages/tensorflow/include/external/*highway)
aarch64-linux-gnu-g++ -std=c++17 -O3 -ffp-contract=off -Wall -Werror -shared -fPIC \
  -Wl,--no-undefined -Isource/custom_ops -isystem "${highway[0]}" source/custom_ops/cpu/*.cc -o arm.so

echo "Every install ended with correct ops."
