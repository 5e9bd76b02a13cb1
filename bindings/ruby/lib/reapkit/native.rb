# frozen_string_literal: true

require "ffi"
require_relative "native/library"
require_relative "native/structs"
require_relative "native/functions"

module Reapkit
  # libreapkit as reapkit.h declares it, and the conversion of its errors and text.
  module Native
    ERRORS = {
      INVALID_ARGUMENT => ArgumentError, UNAVAILABLE => UnavailableError, OUTCOME_UNKNOWN => OutcomeUnknownError,
      DENIED => DeniedError, UNSUPPORTED => UnsupportedError, WRONG_TYPE => WrongTypeError, REDIS => RedisError,
      CLOSED => ClosedError, FORKED => ForkedError, INTERNAL => InternalError
    }.freeze

    class << self
      def check(code)
        raise ERRORS.fetch(code, InternalError), last_error.force_encoding(Encoding::UTF_8) if code.negative?
      end

      # The same bytes: as UTF-8 if they are that, and else as binary.
      def string(pointer, length)
        string = (length.zero? ? +"" : pointer.get_bytes(0, length)).force_encoding(Encoding::UTF_8)
        string.valid_encoding? ? string : string.force_encoding(Encoding::BINARY)
      end

      # Yields an output for a constructor to fill. The handle is freed only once it is
      # unreachable, so neither a close nor a finalizer can free it under a running call.
      def construct(free)
        out = FFI::MemoryPointer.new(:pointer)
        Background.uninterrupted do
          check(yield(out))
          FFI::AutoPointer.new(out.read_pointer, method(free))
        end
      end
    end
  end
  private_constant :Native
end
