# frozen_string_literal: true

module Reapkit
  VERSION = "0.1.0"
end
