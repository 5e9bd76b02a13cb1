# frozen_string_literal: true

module Reapkit
  # The result of a reclaim. `verdict` is :requeued, :killed or :gone.
  Outcome = Struct.new(:verdict, :count) do
    # False if the payload had already left the list.
    def moved? = verdict != :gone
  end

  # What a sweep did, or in a dry run would do. `errors` names the lists that it left alone.
  Report = Struct.new(:requeued, :killed, :waiting, :errors)

  # A list that could not be read or moved.
  ListError = Struct.new(:key, :message)

  # What is in Redis now. `notices` has each group's number of undelivered death notices.
  Status = Struct.new(:owners, :orphans, :notices, :errors)

  # A process that private lists belong to. `state` is :alive, :missing or :dead.
  Owner = Struct.new(:id, :layout, :state, :silent_ms, :holds)

  # A job whose owner is not alive.
  Orphan = Struct.new(:owner, :queue, :jid, :job_class, :count, :age_ms)

  # A job that went back to its queue.
  Recovery = Struct.new(:payload, :jid, :job_class, :queue, :count, :owner)

  # A job that went to the dead set. `id` is the same at each delivery; `died_at` is in seconds.
  Death = Struct.new(*Recovery.members, :id, :died_at)

  # Makes results from what the library gives.
  module Results
    VERDICTS = Hash.new { |names, verdict| names[verdict] = Native.verdict_name(verdict).to_sym }
    COUNTERS = (0..).lazy.map { Native.counter_name(_1) }.take_while(&:itself).map(&:to_sym).to_a.freeze

    class << self
      def outcome(pointer)
        outcome = Native::Outcome.new(pointer)
        Outcome.new(VERDICTS[outcome[:verdict]], outcome[:count]).freeze
      end

      def report(pointer)
        report = Native::Report.new(pointer)
        errors = report.errors.map { ListError.new(_1[:key].read, _1[:message].read).freeze }
        Report.new(report[:requeued], report[:killed], report[:waiting], errors).freeze
      end

      def status(json)
        status = JSON.parse(json)
        status["owners"].each { _1["state"] = _1["state"].to_sym }
        owners, orphans, errors = { "owners" => Owner, "orphans" => Orphan, "errors" => ListError }.map do |name, type|
          status[name].map { |fields| type.new(*type.members.map { fields[_1.name] }).freeze }
        end
        Status.new(owners, orphans, status["notices"], errors).freeze
      end

      def recovery(event) = Recovery.new(*job_fields(event)).freeze

      def death(event) = Death.new(*job_fields(event), event[:id].read, event[:died_at]).freeze

      # The block has a function write the named total to the output.
      def counters
        total = FFI::MemoryPointer.new(:uint64)
        COUNTERS.to_h do |name|
          Native.check(yield(name.name, total))
          [name, total.read_uint64]
        end
      end

      private

      def job_fields(event)
        payload = Native.string(event[:payload], event[:payload_len])
        [payload, event[:jid].read, event[:job_class].read, event[:queue].read, event[:count], event[:owner].read]
      end
    end
  end
  private_constant :Results
end
