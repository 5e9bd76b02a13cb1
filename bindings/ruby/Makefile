ROOT := $(abspath ../..)
NEED := $(ROOT)/scripts/need
TARGET := $(or $(CARGO_TARGET_DIR),$(ROOT)/target)
PROFILE ?= dev
SUFFIX := $(if $(filter Darwin,$(shell uname)),dylib,so)
RUN := ruby -w -Ilib -Itest -e 'ARGV.dup.each { require File.expand_path(ARGV.shift) }'

.PHONY: lib tools test lint dist test-packages

# Puts the library beside the gem's code, for `ruby -I bindings/ruby/lib`. PROFILE=release is for measuring.
# A rename leaves alone the copy that a running process has loaded.
lib:
	@$(NEED) rust c ruby
	cargo build --quiet --profile $(PROFILE) -p reapkit-ffi
	@cp $(TARGET)/$(PROFILE:dev=debug)/libreapkit_ffi.$(SUFFIX) lib/reapkit/libreapkit.new
	@mv lib/reapkit/libreapkit.new lib/reapkit/libreapkit.$(SUFFIX)

tools:
	@$(NEED) redis sidekiq sidekiq7 faketime

test: lib tools
	MT_CPU=4 $(RUN) test/*_test.rb

lint:
	@$(NEED) ruby rubocop
	rubocop --format quiet --config .rubocop.yml . $(ROOT)/examples/ruby
	ruby -e 'load Gem.bin_path("rbs", "rbs")' -- -I sig validate --silent

dist:
	@$(NEED) rust c ruby
	cargo build --quiet --release -p reapkit-ffi
	ruby pack.rb $(TARGET)/release/libreapkit_ffi.$(SUFFIX) $(ROOT)/dist

test-packages: lib dist tools
	$(RUN) test/packages/*_test.rb
