# Each target installs the tools that it lacks (scripts/need) and starts its own servers on loopback.
PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
export PREFIX

TARGET := $(abspath $(or $(CARGO_TARGET_DIR),target))
VENV := .tools/venv/bin
MAKEFLAGS += --no-print-directory
.NOTPARALLEL:

# Where the bindings of this checkout are, once `bindings` has built them.
WITH_BINDINGS := PYTHONPATH=$(TARGET)/python:$(CURDIR)/examples/demo RUBYLIB=$(CURDIR)/bindings/ruby/lib \
  ERL_LIBS=$(CURDIR)/bindings/elixir/_build/dev/lib
OTHER_PYTHON := bench/report.py examples/demo tests/mixed
OTHER_RUBY := bench/ruby examples/demo tests/mixed

.PHONY: build install uninstall demo bindings chaos bench dist lint test test-core test-servers test-c \
  test-python test-ruby test-elixir test-mixed test-chaos test-packages

build:
	scripts/need rust c
	$(MAKE) -C ffi build
	cargo build --locked --release --package reapkit-cli

# After `make`, `sudo make install` needs no cargo.
install:
	if command -v cargo >/dev/null; then $(MAKE) build; fi
	$(MAKE) -C ffi install
	install -D $(TARGET)/release/reapkit "$(DESTDIR)$(BINDIR)/reapkit"

uninstall:
	$(MAKE) -C ffi uninstall
	rm -f "$(DESTDIR)$(BINDIR)/reapkit"

demo:
	@echo "Building. The first time takes a few minutes."
	@$(MAKE) --silent bindings
	@$(WITH_BINDINGS) $(VENV)/python -u examples/demo/demo.py

bindings:
	scripts/need rust c redis python ruby sidekiq elixir
	$(MAKE) -C bindings/python build
	$(MAKE) -C bindings/ruby lib
	MIX_ENV=dev $(MAKE) -C bindings/elixir build

test: test-core test-c test-python test-ruby test-elixir test-mixed test-servers test-chaos test-packages

test-core:
	scripts/need rust c redis redis6 openssl faketime
	cargo test --locked --quiet -p reapkit -p reapkit-cli -p reapkit-ffi -p reapkit-test-support

test-servers:
	scripts/need redis8 valkey
	for server in redis8/bin/redis-server valkey/bin/valkey-server; do \
	  REAPKIT_TEST_SERVER=$(CURDIR)/.tools/$$server $(MAKE) test-core || exit; \
	done

test-c:
	$(MAKE) -C ffi test

test-python test-ruby test-elixir:
	$(MAKE) -C bindings/$(@:test-%=%) test

test-mixed: bindings
	$(MAKE) -C ffi example PROFILE=debug
	$(WITH_BINDINGS) C_EXAMPLE=$(TARGET)/c/debug/reap $(VENV)/pytest --quiet -p no:cacheprovider tests/mixed

test-chaos:
	$(MAKE) -C tests/chaos test

test-packages:
	for part in cli python ruby elixir; do $(MAKE) -C bindings/$$part test-packages || exit; done

chaos:
	$(MAKE) -C tests/chaos chaos

bench:
	@bench/run

dist:
	for part in python ruby; do $(MAKE) -C bindings/$$part dist || exit; done

lint:
	scripts/need rust c python rubocop elixir shellcheck
	cargo fmt --all --check
	cargo clippy --locked --quiet --workspace --all-targets -- -D warnings
	for part in ffi bindings/python bindings/ruby bindings/elixir tests/chaos; do $(MAKE) -C $$part lint || exit; done
	$(VENV)/ruff check --config bindings/python/pyproject.toml $(OTHER_PYTHON) tests/scenarios
	$(VENV)/ruff format --config bindings/python/pyproject.toml --check $(OTHER_PYTHON) tests/scenarios
	MYPYPATH=bindings/python/python $(VENV)/mypy --strict --cache-dir $(TARGET)/mypy bench/report.py examples/demo
	rubocop --format quiet --config bindings/ruby/.rubocop.yml $(OTHER_RUBY)
	mix format --check-formatted examples/demo/*.exs
	shellcheck --external-sources .ci/run bench/run scripts/need
