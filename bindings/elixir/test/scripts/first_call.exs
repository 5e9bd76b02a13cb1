alias Reapkit.{Error, IdleReaper, Reclaimer, Worker}
main = self()
{:ok, pool} = DynamicSupervisor.start_link(strategy: :one_for_one)

started = fn result ->
  true = match?({:ok, _}, result) or match?({:error, {:already_started, _}}, result)
end

use_all = fn ->
  try do
    with :ok <- IdleReaper.touch(Idle, self(), self(), 60_000),
         {:ok, _} <- Reclaimer.status(Reclaimer),
         do: Worker.claim(Worker, wait_ms: 0)
  rescue
    error in Error -> {:error, error}
  end
end

tasks =
  for _ <- 1..32 do
    Task.async(fn ->
      Process.flag(:trap_exit, true)
      started.(IdleReaper.start_link(name: Idle, supervisor: pool))
      started.(Reclaimer.start_link(name: Reclaimer))
      started.(Worker.start_link(name: Worker, queues: ["default"]))
      {:ok, nil} = use_all.()
      send(main, :calling)

      {:error, %Error{kind: kind}} =
        use_all |> Stream.repeatedly() |> Enum.find(&(&1 != {:ok, nil}))

      send(main, kind)
      receive do: (:done -> :ok)
    end)
  end

for _ <- tasks, do: receive(do: (:calling -> :ok))
Enum.each([Worker, Reclaimer, Idle], &GenServer.stop/1)
kinds = for _ <- tasks, do: receive(do: (kind -> kind))

for {kind, count} <- Enum.frequencies(kinds),
    do: IO.puts("#{count} ended as #{inspect(kind) |> String.trim(":")}")
