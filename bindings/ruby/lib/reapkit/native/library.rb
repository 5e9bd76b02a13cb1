# frozen_string_literal: true

module Reapkit
  # Finds and loads the library.
  module Native
    extend FFI::Library

    ABI_VERSION = 1

    # It lies in this gem's `lib`, or in the folder that RubyGems keeps for what an install built.
    def self.library_path
      name = "reapkit/libreapkit.#{FFI::Platform::LIBSUFFIX}"
      paths = [File.expand_path("../..", __dir__), *$LOAD_PATH].map { File.join(_1, name) }
      paths.find { File.file?(_1) } ||
        raise(LoadError, "#{name} is missing: reinstall the gem, or in a checkout run make -C bindings/ruby")
    end

    # Declares `reapkit_<name>`. One that `waits` lets other threads run meanwhile.
    def self.declare(name, arguments, result = :int32, waits: false, as: name)
      attach_function(as, :"reapkit_#{name}", arguments, result, blocking: waits)
    end

    ffi_lib library_path
    declare :abi_version, [], :uint32

    unless abi_version == ABI_VERSION
      raise LoadError, "#{library_path} has ABI version #{abi_version}, and this gem needs #{ABI_VERSION}: reinstall it"
    end
  end
end
