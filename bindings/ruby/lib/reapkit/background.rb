# frozen_string_literal: true

module Reapkit
  # Threads, and their interrupts: Thread#kill, Thread#raise and Timeout.
  module Background
    DEFERRED = { Object => :never }.freeze
    ALLOWED = { Object => :immediate }.freeze
    # A thread of ours waits this long at a time, and then asks again.
    LONG_WAIT_MS = 3_600_000

    class << self
      def uninterrupted(&) = Thread.handle_interrupt(DEFERRED, &)

      # Runs `owner.run`, and then `owner.finish` whatever happens. Taking an object and no block
      # keeps the caller's variables out of the thread's reach, so that they can be collected.
      def start(name, owner)
        uninterrupted do
          Thread.new do
            Thread.current.name = "reapkit.#{name}"
            # A thread inherits its maker's mask, under which it would keep the process from exiting.
            Thread.handle_interrupt(ALLOWED) { owner.run }
          ensure
            owner.finish
          end
        end
      end
    end
  end
  private_constant :Background
end
