# Every target sets up what it needs, in a virtual environment of the project's own.
PYTHON ?= python$(shell cat .python-version)
VENV ?= .venv
BIN := $(VENV)/bin
DEMO := runs/demo-$(shell date +%Y%m%d-%H%M%S)
CXX_SOURCES = $(shell find custom_ops -name '*.h' -o -name '*.cc' -o -name '*.cu')
requirements = $$($(BIN)/python -c "import tomllib; print(*tomllib.load(open('pyproject.toml', 'rb'))$(1))")

.PHONY: demo test lint format sanitize bazel bench

demo: $(VENV)/installed
	$(BIN)/python training/train_cls.py --model oecnn --out $(DEMO)
	$(BIN)/tfpoint predict $(DEMO) examples/chair.csv --png --out $(DEMO)/predictions
	@echo "Open $(DEMO)/report.html in a browser."

test: $(VENV)/installed-test
	$(BIN)/pytest --numprocesses auto --maxprocesses 4

lint: $(VENV)/installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	@# mypy finds a package by its folder's name, and two of ours are installed under other names.
	mkdir -p build/typing
	ln -sfn ../../cli build/typing/tfpoint_cli
	ln -sfn ../../custom_ops build/typing/tfpoint_custom_ops
	$(BIN)/mypy tfpoint build/typing/tfpoint_cli build/typing/tfpoint_custom_ops training serving benchmarks
	$(BIN)/clang-format --dry-run --Werror $(CXX_SOURCES)

format: $(VENV)/installed-lint
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .
	$(BIN)/clang-format -i $(CXX_SOURCES)

# The kernels' tests under AddressSanitizer and UBSan. Without oneDNN, TensorFlow takes each tensor
# from malloc, so that a step past its end is seen. With the checks for null, g++ rejects Abseil.
sanitize: export TFPOINT_CXXFLAGS = -O1 -g1 -fsanitize=address,undefined -fno-sanitize=vptr,null,nonnull-attribute,returns-nonnull-attribute -fno-sanitize-recover=all
sanitize: export TFPOINT_CACHE_DIR = $(CURDIR)/build/sanitize
sanitize: export NVCC =
sanitize: $(VENV)/installed-test
	$(BIN)/tfpoint build
	LD_PRELOAD="$$($(CXX) -print-file-name=libasan.so) $$($(CXX) -print-file-name=libstdc++.so)" \
	ASAN_OPTIONS=detect_leaks=0 TF_ENABLE_ONEDNN_OPTS=0 \
	$(BIN)/pytest --capture=sys -q -k "not portable and not xla" tests/ops

bazel: $(VENV)/installed-test
	PATH="$(abspath $(BIN)):$$PATH" scripts/check_bazel.sh

bench: $(VENV)/installed-bench
	$(BIN)/python -m benchmarks

# The install is editable. After a change in custom_ops/, the next import compiles what changed.
$(VENV)/installed: pyproject.toml setup.py .python-version
	@echo "Installing TensorFlow and compiling the ops, which takes about three minutes on two cores."
	$(PYTHON) -m venv $(VENV)
	@$(BIN)/pip install --quiet $(call requirements,['build-system']['requires'])
	$(BIN)/pip install --quiet --no-build-isolation --editable .
	@# Without this, a script beside a clone named tfpoint would import that folder as the package.
	@echo "$(CURDIR)" > "$$($(BIN)/python -c "import site; print(site.getsitepackages()[0])")/clone.pth"
	touch $@

$(VENV)/installed-%: $(VENV)/installed
	@$(BIN)/pip install --quiet $(call requirements,['project']['optional-dependencies']['$*'])
	touch $@
