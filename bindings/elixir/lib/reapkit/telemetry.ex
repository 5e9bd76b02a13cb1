defmodule Reapkit.Telemetry do
  @moduledoc false
  # `:telemetry` is no dependency: it is used where the application has it.

  @compile {:no_warn_undefined, :telemetry}

  @spec available?() :: boolean()
  def available?, do: Code.ensure_loaded?(:telemetry)

  @spec emit([atom()], map(), map()) :: :ok
  def emit(event, measurements, metadata) do
    # Attaching a handler loads the module, so this needs no look at the disk.
    if function_exported?(:telemetry, :execute, 3) do
      :telemetry.execute([:reapkit | event], measurements, metadata)
    end

    :ok
  end
end
