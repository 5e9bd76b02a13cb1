defmodule Reapkit.IdleReaper.Hold do
  @moduledoc false
  # The hold form. A lease also ends when the last process that refers to it dies, so it is never
  # put in a message to one that lives on.

  alias Reapkit.{Error, IdleReaper, Native}
  alias Reapkit.IdleReaper.{Server, Ticker}

  @spec run(atom(), term(), (() -> IdleReaper.child()), non_neg_integer(), (pid() -> term())) ::
          term()
  def run(name, key, child_spec_fun, idle_ms, fun) do
    # Before the wait is asked for, whose message would be left behind.
    if Process.get({__MODULE__, name, key}) do
      raise ArgumentError, "child_spec_fun asked for the connection that it is to describe"
    end

    tag = make_ref()

    case Native.idle_hold(name, key, idle_ms, tag) do
      {:held, lease, pid} ->
        if Process.alive?(pid) do
          holding(lease, fn -> fun.(pid) end)
        else
          holding(lease, fn -> Native.idle_discard(name, key, pid) end)
          run(name, key, child_spec_fun, idle_ms, fun)
        end

      {:must_open, lease} ->
        holding(lease, fn ->
          with {:ok, pid} <- open(name, lease, child_spec(name, key, child_spec_fun)),
               do: fun.(pid)
        end)

      :pending ->
        receive do
          {^tag, :wake} -> run(name, key, child_spec_fun, idle_ms, fun)
        end

      :retry ->
        run(name, key, child_spec_fun, idle_ms, fun)

      error ->
        Error.unwrap!(error)
    end
  end

  @spec holding(reference(), (() -> result)) :: result when result: term()
  defp holding(lease, fun) do
    fun.()
  after
    Native.idle_release(lease)
  end

  # A restarted child would have a pid that no row knows, and never be stopped.
  @spec child_spec(atom(), term(), (() -> IdleReaper.child())) :: Supervisor.child_spec()
  defp child_spec(name, key, child_spec_fun) do
    Process.put({__MODULE__, name, key}, true)
    Supervisor.child_spec(child_spec_fun.(), restart: :temporary)
  after
    Process.delete({__MODULE__, name, key})
  end

  # In a process of its own, so that the child gets its row even if the caller is killed meanwhile.
  @spec open(atom(), reference(), Supervisor.child_spec()) :: {:ok, pid()} | {:error, term()}
  defp open(name, lease, child_spec) do
    parts = Server.parts(name)

    {_opener, monitor} =
      spawn_monitor(fn ->
        result = start(parts, child_spec, nil)
        with {:ok, pid} <- result, do: Native.idle_opened(lease, pid)
        exit({:shutdown, {:opened, result}})
      end)

    receive do
      {:DOWN, ^monitor, _, _, {:shutdown, {:opened, result}}} -> result
      {:DOWN, ^monitor, _, _, reason} -> {:error, reason}
    end
  end

  @spec start(map(), Supervisor.child_spec(), pid() | nil) :: {:ok, pid()} | {:error, term()}
  defp start(parts, child_spec, survivor) do
    case start_child(parts.supervisor, child_spec) do
      {:ok, pid} ->
        {:ok, pid}

      {:ok, pid, _info} ->
        {:ok, pid}

      {:error, {:already_started, ^survivor}} ->
        {:ok, survivor}

      # A named child may be one that a sweep has just taken. It is adopted only if it outlives that.
      {:error, {:already_started, pid}} ->
        Ticker.settle(parts.ticker)
        start(parts, child_spec, pid)

      {:error, reason} ->
        {:error, reason}

      :ignore ->
        {:error, :ignore}
    end
  end

  # The exit of a call carries its request, and a child's arguments may hold a password.
  @spec start_child(Supervisor.supervisor(), Supervisor.child_spec()) ::
          DynamicSupervisor.on_start_child()
  defp start_child(supervisor, child_spec) do
    DynamicSupervisor.start_child(supervisor, child_spec)
  catch
    :exit, {reason, {GenServer, :call, _request}} -> {:error, reason}
  end
end
