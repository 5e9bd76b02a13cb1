# The idle reaper against an ETS table. Run it with `make -C bindings/elixir bench`.
#
# Each line: name, baseline, reapkit, unit, then the median, lowest and highest ratio of the
# rounds. A ratio above 1 is in reapkit's favour. Each swept row has a process of its own, so the
# VM needs `+P 2000000` and 2 GB.
defmodule Bench do
  alias Reapkit.IdleReaper

  @idle_ms 600_000
  @touches 300_000

  def main([]) do
    touch("Elixir touch, tuple key, one process", 1)
    touch("Elixir touch, two processes on one key", 2)
    sweep("100,000", 100_000, 9)
    sweep("1,000,000", 1_000_000, 5)
    memory("Elixir memory per row, at 100,000", 100_000)
    memory("Elixir memory per row, at 1,000,000", 1_000_000)
  end

  # Resident memory, in a VM of its own: the VM's own figures leave out what a NIF allocates.
  def main([side, rows]) do
    {side, rows} = {String.to_atom(side), String.to_integer(rows)}
    table = start()
    fill(side, table, 10, [self()])
    before = resident()
    fill(side, table, rows, [self()])
    sweep_once(side, table)
    IO.write((resident() - before) / rows)
  end

  defp touch(name, processes) do
    table = start()

    report(name, "ns", 15, fn side ->
      pid = self()
      loop = fn -> repeat(side, table, key(1), pid, @touches) end
      time(fn -> in_parallel(processes, loop) end) / @touches
    end)

    stop(table)
  end

  # On one scheduler they would only take turns.
  defp in_parallel(processes, work) do
    spawned = for number <- 1..processes, do: Process.spawn(work, [:monitor, scheduler: number])

    for {_pid, monitor} <- spawned do
      receive do
        {:DOWN, ^monitor, _, _, reason} -> :normal = reason
      end
    end
  end

  defp sweep(size, rows, rounds) do
    table = start()
    pids = for _ <- 1..rows, do: spawn(:erlang, :hibernate, [:erlang, :exit, [:normal]])
    for side <- [:ets, :reapkit], do: fill(side, table, rows, pids)
    peak = peak_bytes(fn -> sweep_once(:reapkit, table) end)
    IO.puts("Elixir sweep of #{size} live rows: memory\t-\t#{div(peak, 1_024)}\tKiB\t-\t-\t-")

    report("Elixir sweep of #{size} live rows", "ms", rounds, fn side ->
      time(fn -> sweep_once(side, table) end) / 1.0e6
    end)

    pid = hd(pids)

    report("Elixir slowest touch during a sweep of #{size} rows", "µs", rounds, fn side ->
      slowest = Task.async(fn -> slowest(side, table, rows, pid, 0) end)
      Task.await(Task.async(fn -> sweep_once(side, table) end), :infinity)
      send(slowest.pid, :stop)
      Task.await(slowest) / 1.0e3
    end)

    stop(table)
    Enum.each(pids, &Process.exit(&1, :kill))
  end

  defp memory(name, rows) do
    report(name, "bytes", 3, fn side ->
      arguments = [
        "-pa",
        Application.app_dir(:reapkit, "ebin"),
        __ENV__.file,
        "#{side}",
        "#{rows}"
      ]

      {bytes, 0} = System.cmd("elixir", arguments)
      String.to_float(bytes)
    end)
  end

  defp key(number), do: {:nats, "nats://broker-#{number}.internal:4222"}

  defp start do
    {:ok, pool} = DynamicSupervisor.start_link(strategy: :one_for_one)
    {:ok, _} = IdleReaper.start_link(name: Bench, supervisor: pool, tick_ms: @idle_ms)
    :ets.new(Bench, [:named_table, :public, write_concurrency: true])
  end

  defp stop(table) do
    GenServer.stop(table)
    :ets.delete(table)
  end

  @compile {:inline, touch_once: 4}
  defp touch_once(:reapkit, table, key, pid), do: IdleReaper.touch(table, key, pid, @idle_ms)

  defp touch_once(:ets, table, key, pid) do
    :ets.insert(table, {key, pid, :erlang.monotonic_time(:millisecond), @idle_ms})
  end

  defp sweep_once(:reapkit, table), do: [] = IdleReaper.sweep(table)

  # In a new process, as a reaper's would be: this one's heap is large, and costly to collect.
  defp sweep_once(:ets, table) do
    now = :erlang.monotonic_time(:millisecond)

    judge = fn {key, pid, touched, idle_ms}, due ->
      if Process.alive?(pid) and now - touched < idle_ms, do: due, else: [key | due]
    end

    [] = Task.await(Task.async(fn -> :ets.foldl(judge, [], table) end), :infinity)
  end

  defp repeat(_side, _table, _key, _pid, 0), do: :ok

  defp repeat(side, table, key, pid, left) do
    touch_once(side, table, key, pid)
    repeat(side, table, key, pid, left - 1)
  end

  defp fill(side, table, rows, pids) do
    pids = List.to_tuple(pids)
    Enum.each(1..rows, &touch_once(side, table, key(&1), elem(pids, rem(&1, tuple_size(pids)))))
  end

  defp slowest(side, table, rows, pid, worst) do
    key = key(:rand.uniform(rows))
    worst = max(worst, time(fn -> touch_once(side, table, key, pid) end))

    receive do
      :stop -> worst
    after
      0 -> slowest(side, table, rows, pid, worst)
    end
  end

  defp peak_bytes(work) do
    before = resident()
    # Linux then counts the peak from here.
    File.write!("/proc/self/clear_refs", "5")
    work.()
    max(status_bytes("VmHWM") - before, 0)
  end

  defp resident do
    :erlang.garbage_collect()
    status_bytes("VmRSS")
  end

  defp status_bytes(field) do
    [_, kb] = Regex.run(~r/#{field}:\s+(\d+)/, File.read!("/proc/self/status"))
    String.to_integer(kb) * 1_024
  end

  defp time(work) do
    began = System.monotonic_time(:nanosecond)
    work.()
    System.monotonic_time(:nanosecond) - began
  end

  defp report(name, unit, rounds, measure) do
    pairs =
      for round <- 1..rounds do
        order = if rem(round, 2) == 0, do: [:ets, :reapkit], else: [:reapkit, :ets]
        Map.new(order, &{&1, measure.(&1)})
      end

    ratios = Enum.map(pairs, &(&1.ets / &1.reapkit))
    figures = for side <- [:ets, :reapkit], do: fixed(median(Enum.map(pairs, & &1[side])), 1)

    spread =
      for ratio <- [median(ratios), Enum.min(ratios), Enum.max(ratios)], do: fixed(ratio, 2)

    IO.puts(Enum.join([name | figures] ++ [unit | spread], "\t"))
  end

  defp median(values), do: values |> Enum.sort() |> Enum.at(div(length(values), 2))
  defp fixed(number, decimals), do: :erlang.float_to_binary(number, decimals: decimals)
end

Bench.main(System.argv())
