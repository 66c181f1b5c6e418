# Bazel does the building. Each target first installs the Debian packages that it needs, if any are missing.

# The virtual environment of `lint`, `test-tf` and `bench`. One that is given from outside is used as it is.
export VENV ?= .venv
requirements = $(if $(filter .venv,$(VENV)),.venv/$(1).installed)

.PHONY: build demo test lint test-tf bench packages
.NOTPARALLEL:

build: packages
	bazel build //:tryst

demo: build
	examples/fashion_mnist/demo.sh

test: packages
	bazel test //...

lint: packages $(call requirements,lint)
	@tools/install-packages tools/packages-lint.txt
	tools/lint

test-tf: build $(call requirements,test)
	$(VENV)/bin/pytest

bench: build $(call requirements,test)
	$(VENV)/bin/python bench/steps.py stock
	$(VENV)/bin/python bench/steps.py policies
	$(VENV)/bin/python bench/scale.py
	$(VENV)/bin/python bench/kernels.py

packages:
	@tools/install-packages tools/packages.txt

.venv/%.installed: tools/requirements-%.txt
	@tools/install-packages tools/packages-python.txt
	test -x .venv/bin/pip || /usr/bin/python3 -m venv .venv
	.venv/bin/pip install --quiet --disable-pip-version-check --requirement $<
	@touch $@
