defmodule Reapkit.IdleReaper.Server do
  @moduledoc false
  # The named process of an idle reaper. The table is open for as long as it lives.

  use GenServer
  alias Reapkit.{Error, Native}
  alias Reapkit.IdleReaper.Ticker

  @type reaper :: %{name: atom(), supervisor: Supervisor.supervisor(), table: reference()}

  @spec start_link(reaper()) :: GenServer.on_start()
  def start_link(reaper), do: GenServer.start_link(__MODULE__, reaper, name: reaper.name)

  @spec parts(atom()) :: %{supervisor: Supervisor.supervisor(), ticker: pid()}
  def parts(name), do: or_closed(name, fn -> GenServer.call(name, :parts, :infinity) end)

  @spec sweep(atom()) :: [term()]
  def sweep(name), do: or_closed(name, fn -> Ticker.sweep(parts(name).ticker) end)

  @spec or_closed(atom(), (() -> result)) :: result when result: term()
  defp or_closed(name, call) do
    call.()
  catch
    :exit, _reason ->
      raise Error,
        kind: :closed,
        message: "no idle reaper is running under the name #{inspect(name)}"
  end

  @impl true
  def init(reaper) do
    Process.flag(:trap_exit, true)
    {:ok, ticker} = Ticker.start(reaper, self())
    Native.idle_register(reaper.table, reaper.name)
    {:ok, Map.merge(reaper, %{ticker: ticker, monitor: Process.monitor(ticker)})}
  end

  @impl true
  def handle_call(:parts, _from, state) do
    {:reply, Map.take(state, [:supervisor, :ticker]), state}
  end

  def handle_call(_stray, _from, state), do: {:reply, {:error, :unknown_call}, state}

  @impl true
  def handle_cast(_stray, state), do: {:noreply, state}

  @impl true
  def handle_info({:DOWN, monitor, _, _, reason}, %{monitor: monitor} = state) do
    {:stop, {:ticker_exited, reason}, state}
  end

  def handle_info(_stray, state), do: {:noreply, state}

  @impl true
  def terminate(_reason, state) do
    Native.idle_close(state.table)
    Ticker.settle(state.ticker)
  end
end
