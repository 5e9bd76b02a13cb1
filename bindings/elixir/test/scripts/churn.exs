alias Reapkit.IdleReaper
{:ok, pool} = DynamicSupervisor.start_link(strategy: :one_for_one)
{:ok, _} = IdleReaper.start_link(name: Idle, supervisor: pool)
dead = spawn(fn -> :ok end)

churn = fn batches, reapers ->
  for batch <- 1..batches do
    Enum.each(1..10_000, &IdleReaper.touch(Idle, {batch, &1}, dead, 1))
    Enum.each(1..100, &IdleReaper.touch(Idle, {batch, &1, make_ref()}, dead, 1))
    IdleReaper.sweep(Idle)
  end

  Enum.each(1..reapers, fn _ ->
    {:ok, reaper} = IdleReaper.start_link(name: Brief, supervisor: pool)
    IdleReaper.touch(Brief, :binary.copy("k", 50_000), dead, 60_000)
    GenServer.stop(reaper)
  end)
end

usage = fn ->
  Enum.each(Process.list(), &:erlang.garbage_collect/1)
  [_, kb] = Regex.run(~r/VmRSS:\s+(\d+)/, File.read!("/proc/self/status"))
  counts = for folder <- ["task", "fd"], do: length(File.ls!("/proc/self/#{folder}"))
  {[length(Process.list()) | counts], String.to_integer(kb)}
end

churn.(2, 20)
{counts, kb} = usage.()
churn.(100, 1_000)

# Kept, the keys would take over 100 MB and the reapers' keys 50.
Stream.repeatedly(usage)
|> Enum.find(fn {now, now_kb} ->
  Enum.all?(Enum.zip_with(now, counts, &<=/2)) and now_kb < kb + 25_000
end)

IO.puts("back to where it was")
