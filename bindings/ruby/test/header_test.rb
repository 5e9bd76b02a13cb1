# frozen_string_literal: true

require "test_helper"

# Holds the ffi declarations against include/reapkit.h.
class HeaderTest < ReapkitTest
  NATIVE = Reapkit.const_get(:Native)
  HEADER = File.read("#{ROOT}/include/reapkit.h").gsub(%r{//.*|/\*(?m:.*?)\*/}, "")
  TYPES = { "void" => :void, "bool" => :bool, "size_t" => :size_t, "double" => :double, "uint64_t" => :uint64,
            "uint32_t" => :uint32, "int32_t" => :int32 }.freeze

  # Records the declarations in place of making them.
  class Declarations < Array
    def declare(name, arguments, result = :int32, waits: false, as: nil) = push([name, arguments, result, waits, as])
  end

  def test_each_function_has_the_headers_types
    declarations = Declarations.new
    source = Dir["#{LIB}/reapkit/native/*.rb"].flat_map { File.readlines(_1) }.grep(/^ +declare :/)
    declarations.instance_eval(source.join)

    assert_operator declarations.size, :>, 50
    declarations.each { assert_declared(*_1) }
  end

  def test_each_constant_size_and_offset_is_the_compilers
    facts = constant_facts + structs.flat_map { |name, struct| struct_facts(name, struct) }
    source = ['#include "reapkit.h"', *facts.map { "_Static_assert(#{_1}, #{_1.dump});" }].join("\n")
    printed, status = Open3.capture2e("cc", "-fsyntax-only", "-I#{ROOT}/include", "-xc", "-", stdin_data: source)

    assert_predicate status, :success?, printed
  end

  def test_each_field_has_the_headers_type
    structs.each do |name, struct|
      fields = HEADER[/struct #{name} \{(.*?)\}/m, 1].scan(/([^;]*?)(\w+);/).to_h(&:reverse)
      struct.new.layout.fields.reject { _1.type.is_a?(FFI::StructByValue) }.each do |field|
        expected = FFI.find_type(types(fields.fetch(field.name.name)).first)
        assert_equal expected, field.type, "#{name}.#{field.name}"
      end
    end
  end

  def test_each_error_code_has_the_class_of_its_kind
    codes = HEADER.scan(/REAPKIT_(\w+) = (-\d+)/).to_h { |name, code| [code.to_i, name.downcase.to_sym] }
    kinds = NATIVE::ERRORS.transform_values { _1 == ArgumentError ? :invalid_argument : _1.new.kind }

    assert_equal codes, kinds
  end

  def test_a_library_with_another_abi_version_is_refused
    FileUtils.cp_r(LIB, server.folder)
    library = File.join(server.folder, "lib/reapkit/libreapkit.#{FFI::Platform::LIBSUFFIX}")
    Open3.capture2e("cc", "-shared", "-o", library, "-xc", "-",
                    stdin_data: "int reapkit_abi_version(void) { return 99; }")
    printed, = Open3.capture2e(RbConfig.ruby, "-I", File.join(server.folder, "lib"), "-e", "require 'reapkit'")

    assert_match(/has ABI version 99, and this gem needs 1.*LoadError/, printed)
  end

  def test_the_gem_has_the_workspaces_version
    assert_equal File.read("#{ROOT}/Cargo.toml")[/^version = "(.*)"/, 1], Reapkit::VERSION
  end

  private

  def assert_declared(name, arguments, result, waits, renamed)
    returns, parameters = HEADER.match(/^([\w *]+?)reapkit_#{name}\((.*?)\);/m).captures
    parameters = parameters.split(",").map(&:strip) - ["void"]

    assert_includes types(returns), result, name
    assert_equal parameters.size, arguments.size, name
    parameters.zip(arguments) do |parameter, argument|
      assert_includes types(parameter.sub(/\w+\z/, "")), argument, name
    end
    may_wait = parameters.last == "struct reapkit_call *call" && result == :int32 && !renamed
    assert waits, "#{name} would wait with the GVL" if may_wait
  end

  # The ffi types that may stand for a C type.
  def types(type)
    case type.strip
    when "const char *" then %i[pointer string]
    when "const void *" then %i[pointer buffer_in]
    when /\*/ then %i[pointer uintptr_t]
    when /\Areapkit_/ then %i[int32]
    else [TYPES.fetch(type.strip)]
    end
  end

  def constants = NATIVE.constants.to_h { [_1, NATIVE.const_get(_1)] }.except(*FFI::Library.constants)

  def constant_facts = constants.filter_map { |name, value| "REAPKIT_#{name} == #{value}" if value.is_a?(Integer) }

  def structs
    found = constants.select { |_, value| value.is_a?(Class) && value < FFI::Struct }
    found.transform_keys { "reapkit#{_1.name.gsub(/[A-Z]/) { |letter| "_#{letter.downcase}" }}" }
  end

  # The options declare only their first fields, which their `size` allows.
  def struct_facts(name, struct)
    fields = struct.new.layout.fields.map do |field|
      "offsetof(#{name}, #{field.name}) == #{field.offset} && sizeof(((#{name} *)0)->#{field.name}) == #{field.size}"
    end
    fields << "sizeof(#{name}) #{name == "reapkit_options" ? ">=" : "=="} #{struct.size}"
  end
end
