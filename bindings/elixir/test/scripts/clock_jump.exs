alias Reapkit.IdleReaper
{:ok, pool} = DynamicSupervisor.start_link(strategy: :one_for_one)
{:ok, _} = IdleReaper.start_link(name: Idle, supervisor: pool, tick_ms: 10)

open =
  &IdleReaper.with_connection(Idle, &1, fn -> {Agent, fn -> nil end} end, &2, fn pid -> pid end)

long = open.(:long, 600_000)

for offset <- ["+1d", "-1d"] do
  before = System.os_time(:second)
  monitor = Process.monitor(open.(:short, 100))
  file = System.fetch_env!("FAKETIME_TIMESTAMP_FILE")
  File.write!(file <> ".new", offset)
  File.rename!(file <> ".new", file)
  true = abs(System.os_time(:second) - before) > 80_000
  receive do: ({:DOWN, ^monitor, _, _, _} -> :ok)
  true = Process.alive?(long)
end

IO.puts("only the short one closed")
