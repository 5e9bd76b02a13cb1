# frozen_string_literal: true

module Reapkit
  # One call into the library, with its output. It waits in slices, between which Ruby can
  # interrupt the thread. The output is the call's, so an interrupt at any point cannot leak it.
  class Call
    SLICE_MS = 50

    # Starts work without waiting. All threads share it, so it is only for functions that keep the GVL.
    NO_WAIT = Native.construct(:call_free) { Native.call_new(0, _1) }

    FREE_STRING = Native.method(:string_free)

    # Array#pop and #push are atomic under the GVL.
    SPARE = [] # rubocop:disable Style/MutableConstant

    # Yields a call. Afterwards `dispose` gets the pointer that is left in its output, if any.
    def self.with(dispose = nil)
      call = SPARE.pop || new
      yield call
    ensure
      Thread.handle_interrupt(Background::DEFERRED) { call&.recycle(dispose) }
    end

    # The text that the block has a function write to the output.
    def self.string
      with(FREE_STRING) do |call|
        call.await(yield(call.out))
        call.string
      end
    end

    attr_reader :handle, :out

    def initialize
      @handle = Native.construct(:call_free) { Native.call_new(SLICE_MS, _1) }
      @out = FFI::MemoryPointer.new(Native::Outcome.size) # the largest output
    end

    # Carries on from a function's `code` until the call is over. Yields between slices.
    def await(code, handlers = nil)
      until code == Native::OK
        Native.check(code)
        handlers&.deliver(Native.call_event(@handle)) if code == Native::EVENT
        yield if block_given?
        sleep(0) if Fiber.scheduler # What this waits for may be up to another fiber.
        code = Native.call_resume(@handle)
      end
    end

    def pointer
      pointer = @out.read_pointer
      pointer unless pointer.null?
    end

    def string = pointer.read_string.force_encoding(Encoding::UTF_8)

    # Hands the output's pointer over to the block, which becomes its owner.
    def take
      taken = pointer or return
      Thread.handle_interrupt(Background::DEFERRED) do
        @out.clear
        yield taken
      end
    end

    def recycle(dispose)
      Native.call_reset(@handle)
      left = dispose && pointer
      @out.clear
      SPARE.push(self)
      dispose.call(left) if left
    end
  end
  private_constant :Call
end
