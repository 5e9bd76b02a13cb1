# frozen_string_literal: true

require "logger"

module Reapkit
  # Where log lines go: to the user's logger, else to Sidekiq's or Wurk's, else to standard error.
  module Log
    class << self
      attr_writer :chosen, :hosts

      def logger = @chosen || @hosts || (@standard ||= Logger.new($stderr, progname: "reapkit"))

      # A broken logger must not stop a sweep or a close, and leaves nowhere to say so.
      def write(level, message)
        logger.public_send(level, message)
        nil
      rescue StandardError
        nil
      end

      # The message is dumped, since it may hold a job's text and so a forged line.
      def fault(what, error)
        write(:error, "#{what} raised #{error.class}: #{error.message.to_s.dump} (#{error.backtrace&.first})")
      end
    end
  end
  private_constant :Log
end
