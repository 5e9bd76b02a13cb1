defmodule Reapkit.Test.Connection do
  @moduledoc false
  # With `:port` it is a real connection to Redis. `:on_open` and `:on_close` run inside it.
  use GenServer
  alias Reapkit.Test.{Program, Redis}

  def start_link(options),
    do: GenServer.start_link(__MODULE__, options, Keyword.take(options, [:name]))

  def open(supervisor, options \\ []) do
    {:ok, pid} = DynamicSupervisor.start_child(supervisor, {__MODULE__, options})
    pid
  end

  def publish(pid), do: GenServer.call(pid, ~w(PUBLISH news hello), 30_000)

  @impl true
  def init(options) do
    Process.flag(:trap_exit, true)
    if on_open = options[:on_open], do: on_open.()
    {:ok, socket} = if port = options[:port], do: Program.connect(port), else: {:ok, nil}
    {:ok, {socket, options[:on_close]}}
  end

  @impl true
  def handle_call(words, _from, {socket, _} = state),
    do: {:reply, Redis.request(socket, words), state}

  @impl true
  def terminate(_reason, {_socket, on_close}), do: on_close && on_close.()
end
