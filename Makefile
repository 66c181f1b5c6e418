# Bazel does the building. Each target first installs the Debian packages that it needs, if any are missing.

# The virtual environment of `lint`, the `test-` targets and `bench`. One that is given from outside is used as it is.
export VENV ?= .venv
requirements = $(if $(filter .venv,$(VENV)),.venv/$(1).installed)

PREFIX ?= /usr/local

.PHONY: install deb wheel wheel-parts installed-wheel test-python test-python-bare installable test-deploy-heavy test-image
.PHONY: test-s3 seaweedfs
.PHONY: build demo test sanitize fuzz lint test-tf test-programs test-mixed test-old-client test-chaos test-deploy test-monitoring bench packages sanitizer-packages
.NOTPARALLEL:

build: packages
	bazel build //:tryst

demo: build
	examples/fashion_mnist/demo.sh

installable: packages
	bazel build //:tryst //:libtryst.so //:tryst.pc //deploy:describe

install: installable
	deploy/install '$(PREFIX)' '$(DESTDIR)'

deb: installable
	@tools/install-packages tools/packages-deb.txt
	deploy/debian/build dist

wheel: wheel-parts $(call requirements,wheel)
	rm -f dist/tryst-*.whl
	$(VENV)/bin/pip wheel --quiet --disable-pip-version-check --no-build-isolation --no-deps --wheel-dir dist .

# The tests and the benchmark of the package use it as the wheel installs it.
WITH_WHEEL = PYTHONPATH=$(CURDIR)/.tools/wheel
installed-wheel: wheel $(call requirements,test)
	rm -rf .tools/wheel
	$(VENV)/bin/pip install --quiet --disable-pip-version-check --no-deps --target .tools/wheel dist/tryst-*.whl

# python/wheel_hook.py calls this too, since pip may start the build.
wheel-parts: packages
	bazel build //:tryst //:libtryst.so //python:all

test: packages
	bazel test //...

sanitize: sanitizer-packages
	bazel test --config=asan //...
	bazel test --config=tsan //...

fuzz: sanitizer-packages
	tests/fuzz/run $(TARGETS)

lint: packages $(call requirements,lint)
	@tools/install-packages tools/packages-lint.txt
	tools/lint

test-tf: build $(call requirements,test) $(call requirements,tf-keras)
	$(VENV)/bin/pytest

SEED ?= 0
PROGRAMS ?= 20000
test-programs: build $(call requirements,test)
	TRYST_SEED=$(SEED) TRYST_PROGRAMS=$(PROGRAMS) $(VENV)/bin/pytest --capture=no tests/tf/test_programs.py

test-mixed: build $(call requirements,test)
	@tools/install-packages tools/packages-hosts.txt
	$(VENV)/bin/pytest -rs tests/mixed

test-python: installed-wheel
	$(WITH_WHEEL) $(VENV)/bin/pytest tests/python examples/recovery

test-python-bare: wheel $(call requirements,test)
	@tools/install-packages tools/packages-bare.txt
	PYTHON=$(VENV)/bin/python tests/python/bare/run

test-old-client: build .venv/old-client/installed
	@tools/install-packages tools/packages-hosts.txt
	.venv/old-client/bin/pytest -rs tests/old_client

# `make test-chaos CHAOS='--seconds 600 --seed 7'` runs for longer, and with other faults.
# `make test-chaos CHAOS=--server-flags=--streams=16` gives each server many streams and network threads.
test-chaos: build $(call requirements,test)
	@tools/install-packages tools/packages-hosts.txt
	$(VENV)/bin/pytest --capture=no tests/chaos $(CHAOS)

test-deploy: installable $(call requirements,test)
	@tools/install-packages tools/packages-hosts.txt tools/packages-deb.txt tools/packages-deploy.txt
	$(VENV)/bin/pytest tests/deploy --ignore tests/deploy/heavy

test-deploy-heavy: build $(call requirements,test)
	@tools/install-packages tools/packages-hosts.txt tools/packages-deploy-heavy.txt
	! command -v micromamba || test -d .tools/kubernetes || \
	  micromamba create --yes --prefix $(CURDIR)/.tools/kubernetes --override-channels --channel conda-forge \
	    --file tools/conda-kubernetes.txt
	PATH="$$PATH:$(CURDIR)/.tools/kubernetes/bin" $(VENV)/bin/pytest -rs tests/deploy/heavy

test-s3: build $(call requirements,test) $(call requirements,s3) seaweedfs
	@tools/install-packages tools/packages-hosts.txt
	bazel build //tests/s3:interface
	PATH="$$PATH:$(CURDIR)/.tools/s3/bin" $(VENV)/bin/pytest -rs tests/s3

# Debian has no S3 server. Without this one the tests of S3 are skipped, or fail if $CI is set.
seaweedfs:
	! command -v micromamba || command -v weed || test -d .tools/s3 || \
	  micromamba create --yes --quiet --prefix $(CURDIR)/.tools/s3 --override-channels --channel conda-forge \
	    --file tools/conda-s3.txt

test-image:
	@tools/install-packages tools/packages-image.txt
	tests/deploy/heavy/image

test-monitoring: build $(call requirements,test)
	@tools/install-packages tools/packages-hosts.txt tools/packages-monitoring.txt
	@tools/install-probes
	$(VENV)/bin/pytest tests/monitoring

bench: build installed-wheel $(call requirements,tf-keras) $(call requirements,s3) seaweedfs
	@tools/install-packages tools/packages-hosts.txt
	$(VENV)/bin/python bench/production.py
	$(VENV)/bin/python bench/steps.py stock
	$(VENV)/bin/python bench/steps.py policies
	$(VENV)/bin/python bench/steps.py polling
	$(VENV)/bin/python bench/eager.py
	$(WITH_WHEEL) $(VENV)/bin/python bench/python_calls.py
	$(VENV)/bin/python bench/checkpoints.py
	$(VENV)/bin/python bench/pipelines.py
	$(VENV)/bin/python bench/scale.py
	$(VENV)/bin/python bench/kernels.py
	$(VENV)/bin/python bench/kernels.py --layers
	$(VENV)/bin/python bench/ops.py
	$(VENV)/bin/python bench/faults.py
	$(VENV)/bin/python bench/saved_model.py
	PATH="$$PATH:$(CURDIR)/.tools/s3/bin" $(VENV)/bin/python tests/s3/with_store.py \
	  $(VENV)/bin/python bench/storage.py s3://tests/bench
	@tools/install-packages tools/packages-bench.txt
	$(VENV)/bin/python bench/collectives.py

packages:
	@tools/install-packages tools/packages.txt

sanitizer-packages: packages
	@tools/install-packages tools/packages-sanitize.txt

.venv/tf-keras.installed: export PIP_NO_DEPS = 1
.venv/%.installed: tools/requirements-%.txt
	@tools/install-packages tools/packages-python.txt
	test -x .venv/bin/pip || /usr/bin/python3 -m venv .venv
	.venv/bin/pip install --quiet --disable-pip-version-check --requirement $<
	@touch $@

# Byte-compiling all of TensorFlow would take longer than the tests do.
.venv/old-client/installed: tools/requirements-old-client.txt
	@tools/install-packages tools/packages-python.txt
	/usr/bin/python3 -m venv $(@D)
	$(@D)/bin/pip install --quiet --disable-pip-version-check --no-compile --requirement $<
	@touch $@
