# A thin layer over CMake. Each target first installs what it needs and lacks.

BUILD ?= build
PREFIX ?= /usr/local
CMAKE_FLAGS ?=
PYTEST_FLAGS ?=
JOBS ?= $(shell nproc)
FUZZ_BUILD ?= build-fuzz
FUZZ_FLAGS ?=
INSTALL_TEST_FLAGS ?=
FASHION_MNIST ?= /usr/share/datasets/fashion-mnist

# The builds that CMake and the tests start are not sub-makes: they choose their own flags.
ALONE = env -u MAKEFLAGS -u MAKELEVEL
PYTEST = $(ALONE) PIPECC=$(abspath $(BUILD))/pipecc .deps/venv/bin/pytest -n 2 $(PYTEST_FLAGS)
FUZZ_SETTINGS = -DCMAKE_C_COMPILER=clang-22 -DCMAKE_BUILD_TYPE=Fuzz -DCMAKE_C_FLAGS='-O1 -g1' \
    -DPIPECC_FUZZ=ON -DPIPECC_SANITIZE=ON -DPIPECC_WERROR=ON -DPIPECC_CPU=OFF -DPIPECC_MPI=OFF \
    -DPIPECC_LIBCLANG=OFF

.NOTPARALLEL:
.PHONY: all configure cuda demo install deb unit-test test-tools test test-full test-install fuzz \
    lint-tools lint clean

all: configure
	@$(ALONE) cmake --build $(BUILD) --parallel $(JOBS)

configure:
	@scripts/install-missing build $(BUILD)/probe $(CMAKE_FLAGS)
	@cmake -S . -B $(BUILD) $(CMAKE_FLAGS) >/dev/null

# Stages for a GPU also need the CUDA toolkit, cuDNN and NCCL, which are yours to install.
cuda: all
	@scripts/install-missing cuda

demo: all
	@scripts/install-missing demo $(FASHION_MNIST)
	$(ALONE) $(BUILD)/pipecc train models/fashion_cnn.json -o $(BUILD)/demo \
	    --data x=$(FASHION_MNIST)/train-images-idx3-ubyte.gz \
	    --data label=$(FASHION_MNIST)/train-labels-idx1-ubyte.gz \
	    --eval-data x=$(FASHION_MNIST)/t10k-images-idx3-ubyte.gz \
	    --eval-data label=$(FASHION_MNIST)/t10k-labels-idx1-ubyte.gz \
	    --epochs 3

# CMake makes folders as the umask says, and other users must be able to enter them.
install: all
	umask 022 && cmake --install $(BUILD) --prefix $(PREFIX)

deb:
	@scripts/install-missing deb
	@$(MAKE) --no-print-directory all
	cd $(BUILD) && umask 022 && $(ALONE) cpack

unit-test: all
	@$(ALONE) cmake --build $(BUILD) --parallel $(JOBS) --target unit_tests
	cd $(BUILD) && ctest --parallel $(JOBS) --output-on-failure

# Before the build, which must find MPI.
test-tools:
	@scripts/install-missing test

test: test-tools unit-test
	@$(PYTEST) -m "not full"

test-full: test-tools unit-test
	@$(PYTEST)

# It needs root or sudo, for a mount namespace. INSTALL_TEST_FLAGS=--full adds the slow checks.
test-install: configure
	@scripts/install-missing install_test
	@$(ALONE) tests/install/check $(INSTALL_TEST_FLAGS)

# Short and seeded. For a long run: make fuzz FUZZ_FLAGS="--seconds 600 --seed 7"
fuzz: test-tools
	@$(MAKE) --no-print-directory configure BUILD=$(FUZZ_BUILD) CMAKE_FLAGS="$(FUZZ_SETTINGS)"
	@$(ALONE) cmake --build $(FUZZ_BUILD) --parallel $(JOBS) --target fuzzers >/dev/null
	@PYTHONPATH=tests .deps/venv/bin/python -m fuzz.run $(FUZZ_BUILD) $(FUZZ_FLAGS)

lint-tools:
	@scripts/install-missing lint

lint: lint-tools configure
	@$(ALONE) cmake --build $(BUILD) --target runtime_archive >/dev/null
	scripts/lint $(BUILD)

clean:
	rm -rf $(BUILD)
