# frozen_string_literal: true

module Reapkit
  # Gives the library's events to the user's handlers and to the log.
  class Handlers
    # What a handler can do wrong. Anything else, such as Interrupt, is meant for the caller.
    FAULTS = [StandardError, ScriptError, SystemStackError].freeze

    def self.check(name, handler) = handler.nil? ? nil : Arguments.callable(name, handler)

    def initialize(on_recovered, on_death)
      @on_recovered = Handlers.check(:on_recovered, on_recovered)
      @on_death = Handlers.check(:on_death, on_death)
    end

    def flags = { on_recovered: !@on_recovered.nil?, on_death: !@on_death.nil? }

    # A death whose handler is interrupted is not confirmed, and so is delivered again.
    def deliver(pointer, faults = FAULTS)
      event = Native::Event.new(pointer)
      case event[:kind]
      when Native::EVENT_INFO then Log.write(:info, event[:message].read)
      when Native::EVENT_WARNING then Log.write(:warn, event[:message].read)
      when Native::EVENT_RECOVERED then run(:on_recovered, faults) { @on_recovered.call(Results.recovery(event)) }
      when Native::EVENT_DEATH
        run(:on_death, faults) { @on_death.call(Results.death(event)) }
        confirm(pointer)
      end
    end

    private

    def run(name, faults)
      yield
    rescue *faults => e
      Log.fault(name, e)
    end

    def confirm(death)
      Call.with { |call| call.await(Native.event_confirm(death, call.handle)) }
    rescue Error => e
      Log.write(:warn, "a death notice could not be confirmed, and may be delivered again: #{e.message}")
    end
  end
  private_constant :Handlers
end
