# frozen_string_literal: true

require "weakref"

module Reapkit
  # A weak reference that a thread can poll. WeakRef#weakref_alive? leaves the object's address on
  # the thread's stack, where the garbage collector takes it for a reference.
  class Weak
    Gone = WeakRef::RefError

    def initialize(object)
      @reference = WeakRef.new(object)
      @gone = false
      ObjectSpace.define_finalizer(object, method(:forget))
    end

    def check
      raise Gone if @gone
    end

    def get = @reference.__getobj__

    private

    def forget(_id) = @gone = true
  end
  private_constant :Weak
end
