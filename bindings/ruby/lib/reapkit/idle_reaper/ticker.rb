# frozen_string_literal: true

require "weakref"

module Reapkit
  class IdleReaper
    # The thread that runs the ticks and hands out the closes. It knows the connections only weakly,
    # and ends when their reaper has been closed or collected.
    class Ticker
      FREE_DUTY = Native.method(:duty_free)

      def initialize(handle, connections)
        @handle = handle
        @connections = WeakRef.new(connections)
        @stopped = false
      end

      def start
        Background.start("ticker", self)
      rescue ThreadError => e
        finish
        Log.write(:warn, "the idle reaper's thread could not start, and the next call tries again: #{e.message}")
      end

      def run
        take_duty while @connections.weakref_alive?
      rescue ClosedError
        @stopped = true
      rescue WeakRef::RefError
        nil
      end

      def finish
        Native.idle_resign_ticker(@handle) unless @stopped
      end

      private

      def take_duty
        Call.with(FREE_DUTY) do |call|
          code = Native.idle_next_duty(@handle, Background::LONG_WAIT_MS, call.out, call.handle)
          call.await(code) { raise WeakRef::RefError unless @connections.weakref_alive? }
          perform(Native::Duty.new(call.pointer), call) if call.pointer
        end
      end

      def perform(duty, call)
        case duty[:kind]
        when Native::DUTY_CLOSE
          closer = Closer.new(duty, @connections.__getobj__)
          call.take { closer.start }
        when Native::DUTY_REPORT_HUNG
          Log.write(:warn, "closing the connection #{Closer.masked_key(duty)} hangs; other closes go ahead of it")
        end
      end
    end
    private_constant :Ticker
  end
end
