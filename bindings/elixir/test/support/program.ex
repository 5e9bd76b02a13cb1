defmodule Reapkit.Test.Program do
  @moduledoc false
  # Servers on loopback. Each ends with the process that started it, even if the VM is killed.

  @until_input_ends ~S("$@" >/dev/null 2>&1 & read -r _; kill -9 $!)

  def serve(port, command) do
    Port.open({:spawn_executable, "/bin/sh"}, args: ["-c", @until_input_ends, "sh" | command])
    Reapkit.Case.eventually(fn -> listening?(port) end)
    port
  end

  def free_port do
    {:ok, socket} = :gen_tcp.listen(0, ip: :loopback)
    {:ok, port} = :inet.port(socket)
    :gen_tcp.close(socket)
    port
  end

  @doc "The URL of a server that takes connections and never answers."
  def silent_url(userinfo \\ "") do
    {:ok, socket} = :gen_tcp.listen(0, ip: :loopback, backlog: 1_024)
    {:ok, port} = :inet.port(socket)
    "redis://#{userinfo}127.0.0.1:#{port}"
  end

  def connect(port, options \\ []) do
    :gen_tcp.connect({127, 0, 0, 1}, port, [:binary, active: false] ++ options)
  end

  defp listening?(port) do
    case connect(port) do
      {:ok, socket} -> :gen_tcp.close(socket)
      {:error, _} -> false
    end
  end
end
