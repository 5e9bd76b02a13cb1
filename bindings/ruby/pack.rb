# frozen_string_literal: true

# usage: ruby pack.rb LIBRARY DIST
# Packs two gems: one with the built library inside, and one with the crates, which builds it.

require "fileutils"
require "rubygems/package"
require "tmpdir"

ROOT = File.expand_path("../..", __dir__)
CRATES = %w[core ffi ffi/fork tests/support].freeze # Cargo also reads the manifest of a dev-dependency.

def copy(from, to)
  FileUtils.mkdir_p(File.dirname(to))
  FileUtils.cp(from, to)
end

# Yields the specification in a folder that holds its files, and packs all that is there afterwards.
def pack(dist)
  spec = Gem::Specification.load(File.join(__dir__, "reapkit.gemspec")).dup
  Dir.mktmpdir do |stage|
    Dir.chdir(stage) do
      spec.files.each { copy(File.join(__dir__, _1), _1) }
      copy(File.join(ROOT, "LICENSE"), "LICENSE")
      yield spec
      spec.files = Dir["**/*"].select { File.file?(_1) }
      Gem::Package.build(spec, false, false, File.join(dist, spec.file_name))
    end
  end
end

# Copying through `core/lua` turns that link into files.
def copy_crates
  patterns = ["Cargo.lock", "core/lua/**/*.lua", *CRATES.map { "#{_1}/{Cargo.toml,build.rs,src/**/*.*}" }]
  Dir.glob(patterns, base: ROOT).each { copy(File.join(ROOT, _1), File.join("rust", _1)) }
  workspace = File.read(File.join(ROOT, "Cargo.toml")).sub(/^members = \[.*?\]/m, "members = #{CRATES}")
  File.write("rust/Cargo.toml", workspace)
  # Drops the other members from the lock file, and changes no version.
  system("cargo", "update", "--workspace", "--quiet", chdir: "rust", exception: true)
end

library, dist = ARGV.map { File.expand_path(_1) }
FileUtils.mkdir_p(dist)

pack(dist) { copy_crates }

pack(dist) do |spec|
  FileUtils.rm_r("ext")
  copy(library, "lib/reapkit/libreapkit#{File.extname(library)}")
  spec.extensions = []
  spec.platform = Gem::Platform.local
end
