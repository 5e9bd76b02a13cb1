# frozen_string_literal: true

# Builds libreapkit with cargo. Nothing is compiled against Ruby, so its headers are not needed.

require "rbconfig"
require "shellwords"

# A packed gem carries the crates; one installed from git lies in their checkout.
workspace = ["../../rust", "../../../.."].map { File.expand_path(_1, __dir__) }.find do |folder|
  File.file?(File.join(folder, "ffi/Cargo.toml"))
end
abort "reapkit: the Rust sources are missing from this gem" unless workspace

cargo = [ENV.fetch("CARGO", "cargo"), File.join(ENV.fetch("HOME", "/"), ".cargo/bin/cargo")].find do |command|
  system(command, "--version", out: File::NULL, err: File::NULL)
end
abort "reapkit: this gem is built with Rust 1.91 or later (https://rustup.rs), and cargo was not found" unless cargo

quote = ->(path) { path.shellescape.gsub("$", "$$") }
suffix = RbConfig::CONFIG["host_os"].include?("darwin") ? "dylib" : "so"
target = quote.call(File.expand_path(ENV.fetch("CARGO_TARGET_DIR", "cargo-target")))
manifest = quote.call(File.join(workspace, "Cargo.toml"))

File.write("Makefile", <<~MAKE)
  sitearchdir = #{RbConfig::CONFIG["sitearchdir"]}

  all:
  \t#{quote.call(cargo)} build --release --locked -p reapkit-ffi --manifest-path #{manifest} --target-dir #{target}

  install:
  \tmkdir -p "$(DESTDIR)$(sitearchdir)/reapkit"
  \tcp #{target}/release/libreapkit_ffi.#{suffix} "$(DESTDIR)$(sitearchdir)/reapkit/libreapkit.#{suffix}"

  clean:
  \trm -rf cargo-target
MAKE
