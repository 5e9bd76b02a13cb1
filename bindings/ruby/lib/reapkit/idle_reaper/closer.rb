# frozen_string_literal: true

module Reapkit
  class IdleReaper
    # Runs a duty's close, and those that follow it, on a thread of its own.
    class Closer
      def self.masked_key(duty)
        key = duty[:row].key
        Call.string { Native.mask(key, key.bytesize, _1) }
      end

      def initialize(duty, connections)
        @duty = duty
        @connections = connections
      end

      def start
        Background.start("closer", self)
      rescue ThreadError
        begin
          Thread.handle_interrupt(Background::ALLOWED) { run }
        ensure
          finish
        end
      end

      def run
        close
        close while Native.duty_next(@duty)
      end

      def finish
        Native.duty_free(@duty)
        @connections.let_go
      end

      private

      def close
        key = Closer.masked_key(@duty)
        @connections.close.call(@connections[@duty[:row][:connection]])
        Log.write(:info, "closed the connection #{key}")
      rescue Exception => e # rubocop:disable Lint/RescueException -- no caller is there to take it
        message = e.message.to_s
        message = Call.string { Native.mask(message, message.bytesize, _1) }
        Log.write(:error, "closing the connection #{key} raised #{e.class}: #{message}")
      end
    end
    private_constant :Closer
  end
end
