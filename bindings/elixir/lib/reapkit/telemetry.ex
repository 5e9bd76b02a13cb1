defmodule Reapkit.Telemetry do
  @moduledoc false
  # `:telemetry` is no dependency: it is used where the application has it.

  @spec available?() :: boolean()
  def available?, do: Code.ensure_loaded?(library())

  @spec emit([atom()], map(), map()) :: :ok
  def emit(event, measurements, metadata) do
    # Attaching a handler loads the module, so this needs no look at the disk.
    if function_exported?(library(), :execute, 3) do
      library().execute([:reapkit | event], measurements, metadata)
    end

    :ok
  end

  @spec library() :: module()
  defp library, do: :telemetry
end
